orrery_library(cluster_collective PUBLIC cluster_config absl::flat_hash_map absl::inlined_vector)
