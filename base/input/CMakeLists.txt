orrery_library(input PUBLIC base PRIVATE ZLIB::ZLIB)
