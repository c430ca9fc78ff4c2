# The server links gnn_io and gnn_graph. Only the worker links the rest, and with it METIS and oneDNN.
add_subdirectory(io)
add_subdirectory(graph)
add_subdirectory(partition)
add_subdirectory(import)
add_subdirectory(layers)
add_subdirectory(model)
add_subdirectory(infer)
