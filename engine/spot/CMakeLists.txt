find_package(muparser CONFIG REQUIRED)

orrery_library(spot PUBLIC core PRIVATE document report simulate muparser::muparser absl::time absl::flat_hash_map)
