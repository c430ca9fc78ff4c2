find_library(MICROHTTPD microhttpd REQUIRED)
orrery_library(server_daemon PUBLIC server_rpc command_line PRIVATE ${MICROHTTPD})
