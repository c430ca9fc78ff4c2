orrery_library(server_jobs PUBLIC server core storage wire gnn_graph PRIVATE gnn_records)
