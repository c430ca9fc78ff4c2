# Nothing calls these files: each adds its row to the table as the program starts.
orrery_library(server_jobs OBJECT PUBLIC server_embeddings server_sweep gnn_records planning simulate spot)
