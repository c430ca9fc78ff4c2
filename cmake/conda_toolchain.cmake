# Builds against the conda environment at ORRERY_ENVIRONMENT and nothing else. One system library in the
# RPATH (OpenSSL is the usual one) brings the system's older libstdc++ with it.
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES ORRERY_ENVIRONMENT)

set(CMAKE_C_COMPILER ${ORRERY_ENVIRONMENT}/bin/gcc)
set(CMAKE_CXX_COMPILER ${ORRERY_ENVIRONMENT}/bin/g++)
set(CMAKE_CXX_COMPILER_LAUNCHER ${ORRERY_ENVIRONMENT}/bin/ccache sloppiness=pch_defines,time_macros)
# The environment has these only under other names, and the system may have no binutils.
set(CMAKE_AR ${ORRERY_ENVIRONMENT}/bin/gcc-ar CACHE FILEPATH "")
set(CMAKE_RANLIB ${ORRERY_ENVIRONMENT}/bin/gcc-ranlib CACHE FILEPATH "")
file(GLOB objdump ${ORRERY_ENVIRONMENT}/bin/*-linux-gnu-objdump)
set(CMAKE_OBJDUMP ${objdump} CACHE FILEPATH "" FORCE)
set(CMAKE_LINKER_TYPE MOLD)

set(CMAKE_PREFIX_PATH ${ORRERY_ENVIRONMENT})
set(OPENSSL_ROOT_DIR ${ORRERY_ENVIRONMENT})
set(CMAKE_IGNORE_PREFIX_PATH /usr /usr/local)
set(CMAKE_DISABLE_FIND_PACKAGE_PkgConfig ON)
set(CMAKE_BUILD_RPATH ${ORRERY_ENVIRONMENT}/lib)
