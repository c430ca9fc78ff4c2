orrery_library(cluster_routing PUBLIC cluster_fabric absl::flat_hash_map)
