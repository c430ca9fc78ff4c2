orrery_library(server_jobs PUBLIC server core storage wire PRIVATE gnn_graph gnn_records)
