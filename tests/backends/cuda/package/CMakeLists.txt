cmake_minimum_required(VERSION 3.22)
project(host LANGUAGES CXX)

find_package(spool REQUIRED)
add_executable(host host.cc)
target_link_libraries(host PRIVATE spool::cuda)
