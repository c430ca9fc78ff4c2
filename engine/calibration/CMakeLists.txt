find_package(Eigen3 CONFIG REQUIRED)

orrery_library(calibration PUBLIC cluster_expansion cluster_simulation trace training PRIVATE document Eigen3::Eigen)
