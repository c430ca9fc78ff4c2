orrery_library(trace PUBLIC cluster_workload PRIVATE absl::flat_hash_map formats_chakra)
