orrery_library(formats_chakra PUBLIC cluster_workload PRIVATE absl::flat_hash_map chakra_proto document)
