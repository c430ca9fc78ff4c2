orrery_library(server_embeddings PUBLIC server core storage wire gnn_graph PRIVATE gnn_records)
