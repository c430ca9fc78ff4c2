orrery_library(planning PUBLIC core PRIVATE calibration document report spot training wire)
