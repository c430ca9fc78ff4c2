orrery_library(cli_print OBJECT PUBLIC os wire PRIVATE absl::time input yaml-cpp::yaml-cpp)
