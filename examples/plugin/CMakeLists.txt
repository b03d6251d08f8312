add_library(squared_relu MODULE squared_relu.c)
target_include_directories(squared_relu PRIVATE ${SPOOL_INCLUDE_DIR})
set_target_properties(squared_relu PROPERTIES PREFIX "" C_STANDARD 99 C_EXTENSIONS OFF UNITY_BUILD OFF)
spool_warnings(squared_relu)
