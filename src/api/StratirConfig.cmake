# Stratir::runtime is the C library that calls saved modules. Stratir::stratir is the compiler, which the wheel leaves out.
include("${CMAKE_CURRENT_LIST_DIR}/Stratir-runtime.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/Stratir-stratir.cmake" OPTIONAL)
