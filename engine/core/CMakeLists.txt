orrery_library(core PUBLIC base input proto absl::absl_check)
