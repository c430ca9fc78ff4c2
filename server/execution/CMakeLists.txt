orrery_library(server_execution PUBLIC server core storage wire)
