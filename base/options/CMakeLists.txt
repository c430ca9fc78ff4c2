orrery_library(options PUBLIC command_line wire)
