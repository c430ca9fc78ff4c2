# Targets: `proto` holds the API's messages, `rpc` its gRPC stubs. Only `rpc` needs gRPC.
add_custom_target(generated_sources)

# orrery_proto_library(NAME [GRPC] FILES ... LINK ...)
function(orrery_proto_library name)
  cmake_parse_arguments(arg "GRPC" "" "FILES;LINK" ${ARGN})
  set(out ${CMAKE_CURRENT_BINARY_DIR})
  if(arg_GRPC)
    set(suffix grpc.pb)
    set(generator --grpc_out=${out} --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>)
  else()
    set(suffix pb)
    set(generator --cpp_out=${out})
  endif()
  foreach(file ${arg_FILES})
    string(REGEX REPLACE "\\.proto$" ".${suffix}" stem ${out}/${file})
    add_custom_command(
      OUTPUT ${stem}.cc ${stem}.h
      COMMAND protobuf::protoc -I ${CMAKE_CURRENT_SOURCE_DIR} ${generator} ${file}
      DEPENDS ${file})
    list(APPEND sources ${stem}.cc)
  endforeach()
  add_custom_target(${name}_sources DEPENDS ${sources})
  add_dependencies(generated_sources ${name}_sources)
  add_library(${name} STATIC ${sources})
  add_dependencies(${name} ${name}_sources)
  target_compile_options(${name} PRIVATE ${ORRERY_LIGHT_OPTIMIZATION})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_precompile_headers(${name} REUSE_FROM common_headers)
  target_include_directories(${name} SYSTEM PUBLIC ${out})
  target_link_libraries(${name} PUBLIC ${arg_LINK})
endfunction()

file(GLOB api RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS orrery/v1/*.proto)
orrery_proto_library(proto FILES ${api} LINK protobuf::libprotobuf)
orrery_proto_library(chakra_proto FILES chakra/v1/trace.proto LINK protobuf::libprotobuf)
orrery_proto_library(gnn_program FILES orrery/gnn/v1/program.proto LINK protobuf::libprotobuf)
orrery_proto_library(records FILES orrery/store/v1/records.proto LINK proto)
orrery_proto_library(gnn_records FILES orrery/gnn/v1/records.proto LINK proto)

orrery_proto_library(rpc GRPC FILES orrery/v1/files.proto orrery/v1/jobs.proto orrery/v1/server.proto
  orrery/v1/calibrations.proto orrery/v1/gnn.proto
  LINK proto gRPC::grpc++)
orrery_unite(rpc)
