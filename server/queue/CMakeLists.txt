orrery_library(server_queue PUBLIC server_jobs)
