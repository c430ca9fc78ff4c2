orrery_library(cli PUBLIC client command_line PRIVATE absl::log_globals absl::time input yaml-cpp::yaml-cpp)
orrery_program(orrery orrery_main.cc cli)
