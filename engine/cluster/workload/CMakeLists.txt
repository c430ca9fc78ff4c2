orrery_library(cluster_workload PUBLIC core PRIVATE absl::flat_hash_map chakra_proto document)
