orrery_library(spot_trial PUBLIC core)
