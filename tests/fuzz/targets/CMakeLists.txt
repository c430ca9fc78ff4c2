orrery_library(fuzz_targets PUBLIC test_support
  PRIVATE cli server_daemon spot simulate gnn_model ZLIB::ZLIB)
set_source_files_properties(target.cc PROPERTIES COMPILE_DEFINITIONS "ORRERY_SOURCE=\"${PROJECT_SOURCE_DIR}\"")
