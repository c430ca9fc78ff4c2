cmake_minimum_required(VERSION 3.30)
project(Orrery VERSION 0.1.0 LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
# Each shared library that is loaded but not used slows the start of the CLI.
add_link_options(LINKER:--as-needed)
# By default mold returns while a child still holds the output open, and running it then fails with "Text file busy".
if(CMAKE_LINKER_TYPE STREQUAL "MOLD")
  add_link_options(LINKER:--no-fork)
endif()

find_package(absl CONFIG REQUIRED)
find_package(Protobuf CONFIG REQUIRED)
find_package(gRPC CONFIG REQUIRED)
find_package(simdjson CONFIG REQUIRED)
find_package(yaml-cpp CONFIG REQUIRED)
find_package(ZLIB REQUIRED)

include(cmake/targets.cmake)
add_custom_target(programs)

add_subdirectory(base)
add_subdirectory(proto)
add_subdirectory(engine)
add_subdirectory(storage)
add_subdirectory(server)
add_subdirectory(client)
include(cmake/install.cmake)

enable_testing()
add_subdirectory(tests)
