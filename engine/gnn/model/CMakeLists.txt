orrery_library(gnn_model PUBLIC gnn_layers PRIVATE document gnn_program ZLIB::ZLIB)
