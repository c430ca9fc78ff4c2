find_package(simdutf CONFIG REQUIRED)
orrery_library(base PUBLIC absl::status absl::statusor absl::strings absl::str_format PRIVATE simdutf::simdutf)

add_subdirectory(command_line)
add_subdirectory(input)
add_subdirectory(options)
add_subdirectory(os)
add_subdirectory(wire)
