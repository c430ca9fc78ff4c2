orrery_library(core PUBLIC base input proto)
