orrery_library(cli_commands OBJECT PUBLIC cli PRIVATE absl::time input options yaml-cpp::yaml-cpp)
