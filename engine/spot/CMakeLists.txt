find_package(muparser CONFIG REQUIRED)

add_subdirectory(trial)

orrery_library(spot PUBLIC spot_trial PRIVATE document report simulate muparser::muparser absl::time absl::flat_hash_map)
