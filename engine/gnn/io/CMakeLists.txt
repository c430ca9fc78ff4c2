find_library(DUCKDB_LIBRARY duckdb REQUIRED)
find_library(ZIP_LIBRARY zip REQUIRED)
orrery_library(gnn_io PUBLIC os PRIVATE input ${DUCKDB_LIBRARY} ${ZIP_LIBRARY})
set_source_files_properties(precision.cc PROPERTIES COMPILE_OPTIONS -O3)
