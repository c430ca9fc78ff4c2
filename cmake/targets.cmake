# No fused multiply-add: a simulation must give the same nanosecond on every processor.
set(ORRERY_COMPILE_OPTIONS -Wall -Wextra -Wshadow -Wno-missing-field-initializers -Werror -ffp-contract=off)

# Reading the same third-party headers is half of all compile time, so targets share one precompiled copy.
# A file with flags of its own reads them as text.
set(CMAKE_PCH_WARN_INVALID OFF)
add_compile_definitions(PROTOBUF_USE_DLLS GTEST_LINKED_AS_SHARED_LIBRARY=1)
add_compile_options(-fpch-preprocess)  # for ccache

# orrery_precompile(NAME OPTION...): compiles cmake/NAME.h, for `target_precompile_headers(... REUSE_FROM NAME)`.
function(orrery_precompile name)
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/${name}.cc CONTENT "")
  add_library(${name} OBJECT ${PROJECT_BINARY_DIR}/${name}.cc)
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_compile_options(${name} PRIVATE ${ORRERY_COMPILE_OPTIONS} ${ARGN})
  target_precompile_headers(${name} PRIVATE <cmake/${name}.h>)
endfunction()

# For code that is slow to compile and seldom hot. GCC drops a precompiled header unless these options are as at -O2.
set(ORRERY_LIGHT_OPTIMIZATION -O1)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  list(APPEND ORRERY_LIGHT_OPTIMIZATION -munroll-only-small-loops -mvzeroupper)
endif()

orrery_precompile(common_headers)
orrery_precompile(test_headers -O0)

# A target's files instantiate mostly the same templates, so they are compiled as one unit. Names in their unnamed
# namespaces must therefore differ.
set(ORRERY_SEPARATE "" CACHE STRING "Targets to compile file by file, which is quicker while editing them, or ALL")
function(orrery_unite name)
  if(NOT name IN_LIST ORRERY_SEPARATE AND NOT ORRERY_SEPARATE STREQUAL ALL)
    set_target_properties(${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  endif()
endfunction()

# orrery_library(NAME [OBJECT] [PUBLIC ...] [PRIVATE ...]): every source of the current folder but its *_main.cc files.
# An OBJECT library is linked whole.
function(orrery_library name)
  cmake_parse_arguments(library OBJECT "" "" ${ARGN})
  set(type STATIC)
  if(library_OBJECT)
    set(type OBJECT)
  endif()
  file(GLOB sources CONFIGURE_DEPENDS *.cc)
  list(FILTER sources EXCLUDE REGEX "_main\\.cc$")
  add_library(${name} ${type} ${sources})
  target_include_directories(${name} PUBLIC ${PROJECT_SOURCE_DIR})
  target_compile_options(${name} PRIVATE ${ORRERY_COMPILE_OPTIONS})
  target_precompile_headers(${name} REUSE_FROM common_headers)
  target_link_libraries(${name} ${library_UNPARSED_ARGUMENTS})
  orrery_unite(${name})
endfunction()

# orrery_program(NAME SOURCE LIBRARY...): a program that `make build` leaves in build/bin.
function(orrery_program name source)
  add_executable(${name} ${source})
  target_compile_options(${name} PRIVATE ${ORRERY_COMPILE_OPTIONS})
  target_precompile_headers(${name} REUSE_FROM common_headers)
  target_link_libraries(${name} PRIVATE ${ARGN})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  add_dependencies(programs ${name})
endfunction()

# orrery_test(NAME FOLDER LIBRARY...): one test program from every source below FOLDER.
function(orrery_test name folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cc)
  add_executable(${name} ${sources})
  # Test bodies are macro-heavy and run once: optimising them costs more than it saves.
  target_compile_options(${name} PRIVATE ${ORRERY_COMPILE_OPTIONS} -O0)
  target_precompile_headers(${name} REUSE_FROM test_headers)
  target_link_libraries(${name} PRIVATE test_support GTest::gmock_main ${ARGN})
  orrery_unite(${name})
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 PROPERTIES TIMEOUT 300)
endfunction()
