find_package(GTest CONFIG REQUIRED)
include(GoogleTest)

add_subdirectory(support)

orrery_test(base_test base base input ZLIB::ZLIB)
orrery_test(core_test engine/core core)
orrery_test(spot_test engine/spot spot report simulate)
orrery_test(cluster_inputs_test engine/cluster/inputs simulate)
orrery_test(cluster_simulator_test engine/cluster/simulator simulate cluster_output cluster_packet)
orrery_test(gnn_test engine/gnn gnn_import gnn_infer gnn_partition ZLIB::ZLIB)
orrery_test(calibration_test engine/calibration simulate ZLIB::ZLIB)
orrery_test(training_test engine/training planning simulate)
orrery_test(storage_test storage storage)
orrery_test(server_test server server_rpc server_sweep)
add_subdirectory(fuzz)

orrery_test(e2e_test e2e os wire rpc chakra_proto)
add_dependencies(e2e_test programs scripted_orreryd)
set_source_files_properties(e2e/jobs.cc PROPERTIES COMPILE_DEFINITIONS
  "ORRERY_SCRIPTED_SERVER=\"$<TARGET_FILE:scripted_orreryd>\"")
set_source_files_properties(e2e/sandbox.cc PROPERTIES COMPILE_DEFINITIONS
  "ORRERY_PROGRAMS=\"${PROJECT_BINARY_DIR}/bin\";ORRERY_TOOLS=\"${ORRERY_ENVIRONMENT}/bin\"")

add_executable(many_clients EXCLUDE_FROM_ALL system/many_clients_main.cc)
target_compile_options(many_clients PRIVATE ${ORRERY_COMPILE_OPTIONS})
target_link_libraries(many_clients PRIVATE client)

add_executable(time_lookups bench/time_lookups_main.cc)
target_compile_options(time_lookups PRIVATE ${ORRERY_COMPILE_OPTIONS})
target_link_libraries(time_lookups PRIVATE client core)
set_source_files_properties(e2e/traces_test.cc PROPERTIES COMPILE_DEFINITIONS
  "ORRERY_EXAMPLES=\"${PROJECT_SOURCE_DIR}/examples\"")

# orrery_python_test(FILE): pytest, in the environment and with the package that `make python-client` sets up.
function(orrery_python_test file)
  cmake_path(GET file STEM name)
  add_test(NAME ${name} COMMAND ${ORRERY_ENVIRONMENT}/../python/bin/python -B -m pytest -q -p no:cacheprovider ${file})
  set_tests_properties(${name} PROPERTIES TIMEOUT 600 ENVIRONMENT
    "PYTHONPATH=${PROJECT_BINARY_DIR}/python;ORRERY_BUILD=${PROJECT_BINARY_DIR};CXXFLAGS=${CMAKE_CXX_FLAGS}")
endfunction()

file(GLOB python_tests CONFIGURE_DEPENDS clients/*_test.py)
foreach(file IN LISTS python_tests)
  orrery_python_test(${file})
endforeach()
