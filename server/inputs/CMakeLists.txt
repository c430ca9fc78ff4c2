orrery_library(server_inputs PUBLIC server_execution PRIVATE formats input options)
