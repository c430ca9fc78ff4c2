orrery_library(simulate PUBLIC calibration formats formats_chakra training PRIVATE cluster_output cluster_packet document wire)
