orrery_library(gnn_io PUBLIC os PRIVATE input)
