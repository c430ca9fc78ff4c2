orrery_library(cluster_workload PUBLIC core)
