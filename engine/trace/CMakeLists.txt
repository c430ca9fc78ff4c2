orrery_library(trace PUBLIC cluster_workload PRIVATE absl::flat_hash_map cluster_expansion formats_chakra)
