orrery_library(cli PUBLIC client command_line options cli_print PRIVATE absl::log_globals absl::time)
add_subdirectory(print)
add_subdirectory(commands)

# Commands and printers add themselves to their tables as the program starts, so both are linked whole.
orrery_program(orrery orrery_main.cc cli_commands cli_print)
