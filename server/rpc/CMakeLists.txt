orrery_library(server_rpc PUBLIC server_queue PRIVATE rpc gRPC::grpc++_reflection)
