# A user's project that asks for the optional library that PART names.
cmake_minimum_required(VERSION 3.22)
project(host LANGUAGES CXX)

find_package(spool 0.1 REQUIRED COMPONENTS ${PART})
add_executable(host ${PART}.cc)
target_link_libraries(host PRIVATE spool::${PART})
