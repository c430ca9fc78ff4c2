# The presets are the example files, compiled in.
file(GLOB presets CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/examples/clusters/*.yaml ${PROJECT_SOURCE_DIR}/examples/models/*.json
     ${PROJECT_SOURCE_DIR}/examples/frameworks/*.yaml)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${presets})
foreach(preset ${presets})
  file(READ ${preset} text)
  cmake_path(GET preset STEM LAST_ONLY name)
  cmake_path(GET preset PARENT_PATH folder)
  cmake_path(GET folder FILENAME kind)
  string(APPEND entries "{\"${kind}\", \"${name}\", R\"preset(${text})preset\"},\n")
endforeach()
file(CONFIGURE OUTPUT presets.inc CONTENT "@entries@" @ONLY)

orrery_library(training PUBLIC cluster_simulation PRIVATE document formats formats_chakra spot_trial)
target_include_directories(training PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
