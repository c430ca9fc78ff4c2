# The options of a build with sanitizer_toolchain.cmake.
set(CMAKE_BUILD_TYPE Sanitized)
# Warnings are the business of the ordinary build.
add_compile_options(-O1 -DNDEBUG -D_GLIBCXX_ASSERTIONS -w -fno-omit-frame-pointer -fsanitize=${ORRERY_SANITIZE} -fno-sanitize-recover=all
  "SHELL:-Xclang -fno-pch-timestamp" "SHELL:-include ${CMAKE_CURRENT_LIST_DIR}/prebuilt_layout.h")
add_link_options(-fsanitize=${ORRERY_SANITIZE})

function(orrery_tune_instrumentation)
  # Generated code is no more ours than protobuf itself, and is slow to instrument.
  file(CONFIGURE OUTPUT everything.txt CONTENT "src:*\n")
  foreach(name proto chakra_proto records gnn_records rpc)
    target_compile_options(${name} PRIVATE -fsanitize-ignorelist=${PROJECT_BINARY_DIR}/everything.txt)
  endforeach()
  # Clang refuses a precompiled header for a file with its own -O.
  set_target_properties(gnn_io gnn_layers PROPERTIES DISABLE_PRECOMPILE_HEADERS ON)
  # The sanitizers bring an operator new of their own.
  set_source_files_properties(server/allocator/huge_pages.cc DIRECTORY server PROPERTIES HEADER_FILE_ONLY ON)
  # This test links a project of its own with the client library.
  set_property(TEST install_test DIRECTORY tests APPEND PROPERTY ENVIRONMENT CXX=${CMAKE_CXX_COMPILER}
    "LDFLAGS=${CMAKE_EXE_LINKER_FLAGS} -fuse-ld=mold -fsanitize=${ORRERY_SANITIZE}")
  if(ORRERY_SANITIZE MATCHES address)
    configure_file(cmake/sanitizer_options.cc.in sanitizer_options.cc @ONLY)
    add_library(sanitizer_options OBJECT ${PROJECT_BINARY_DIR}/sanitizer_options.cc)
    foreach(name orrery orreryd orrery-gnn-worker scripted_orreryd)
      target_link_libraries(${name} PRIVATE sanitizer_options)
    endforeach()
    # The fuzzer is steered by the libraries that read input. The simulators would only be slowed.
    foreach(name base input os command_line cli cli_commands options server_inputs core document calibration formats formats_chakra simulate cluster_fabric gnn_io gnn_model spot
        trace training)
      target_compile_options(${name} PRIVATE -fsanitize-coverage=inline-8bit-counters,pc-table,trace-cmp)
    endforeach()
  endif()
endfunction()
cmake_language(DEFER CALL orrery_tune_instrumentation)
