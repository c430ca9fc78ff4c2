orrery_library(server_rpc PUBLIC server_embeddings server_queue PRIVATE server_inputs rpc gRPC::grpc++_reflection)
