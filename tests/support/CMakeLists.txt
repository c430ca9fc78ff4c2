orrery_library(test_support PUBLIC core os GTest::gmock)
set_source_files_properties(arrays.cc PROPERTIES COMPILE_DEFINITIONS
  "ORRERY_TEST_DATA=\"${PROJECT_SOURCE_DIR}/tests/data\"")

add_executable(scripted_orreryd scripted_orreryd_main.cc)
target_compile_options(scripted_orreryd PRIVATE ${ORRERY_COMPILE_OPTIONS} -O0)
target_link_libraries(scripted_orreryd PRIVATE server_daemon server_sweep)
