orrery_library(fuzz_targets PUBLIC test_support
  PRIVATE cli_commands cli_print options server_daemon server_inputs spot simulate gnn_model ZLIB::ZLIB)
set_source_files_properties(target.cc PROPERTIES COMPILE_DEFINITIONS "ORRERY_SOURCE=\"${PROJECT_SOURCE_DIR}\"")
