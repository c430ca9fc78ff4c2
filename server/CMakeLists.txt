find_package(prometheus-cpp CONFIG REQUIRED)
orrery_library(server PUBLIC os PRIVATE absl::time prometheus-cpp::core)

add_subdirectory(jobs)
add_subdirectory(queue)
add_subdirectory(rpc)
add_subdirectory(daemon)

# Only the program links the engines.
orrery_program(orreryd orreryd_main.cc server_daemon planning simulate spot)
target_sources(orreryd PRIVATE allocator/huge_pages.cc)
orrery_program(orrery-gnn-worker gnn_worker_main.cc server_jobs gnn_import gnn_infer gnn_records)
