# Needs a package of Weir for gRPC's Abseil, and the encoder in the folder above. See docs/grpc.md.
cmake_minimum_required(VERSION 3.19)
# Without NDEBUG, absl::Mutex calls what a release build of Abseil lacks.
set(CMAKE_BUILD_TYPE Release CACHE STRING "")
project(search_server CXX)

find_package(weir 0.2 REQUIRED)
find_package(Protobuf CONFIG REQUIRED)
find_package(gRPC CONFIG REQUIRED)
find_package(nlohmann_json REQUIRED)

add_executable(search_server server.cc search.proto ../bert_checkpoint.cc)
target_include_directories(search_server PRIVATE ../..)
target_include_directories(search_server SYSTEM PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
target_link_libraries(search_server
  weir::weir gRPC::grpc++ absl::flags_parse nlohmann_json::nlohmann_json)

protobuf_generate(TARGET search_server)
protobuf_generate(TARGET search_server LANGUAGE grpc GENERATE_EXTENSIONS .grpc.pb.h .grpc.pb.cc
  PLUGIN "protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>")
