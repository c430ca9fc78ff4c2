find_package(CLI11 CONFIG REQUIRED)
orrery_library(command_line PUBLIC base PRIVATE CLI11::CLI11)
# CLI11 takes three times as long to compile at -O2, and parses a command line in under a millisecond either way.
target_compile_options(command_line PRIVATE ${ORRERY_LIGHT_OPTIMIZATION})
