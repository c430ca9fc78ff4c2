add_subdirectory(chakra)

orrery_library(formats PUBLIC cluster_simulation PRIVATE absl::time document)
