orrery_library(formats_chakra PUBLIC cluster_expansion PRIVATE absl::flat_hash_map chakra_proto document)
