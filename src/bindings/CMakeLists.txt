find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
nanobind_add_module(_core NB_SUPPRESS_WARNINGS ${sources})
stratir_compile_by_directory(_core)
target_link_libraries(_core PRIVATE stratir)
set_target_properties(nanobind-static PROPERTIES UNITY_BUILD ${STRATIR_UNITY} UNITY_BUILD_BATCH_SIZE 0)
add_dependencies(_core stratir_for_c)

if(SKBUILD)
  install(TARGETS _core LIBRARY DESTINATION . COMPONENT python)
else()
  # A checkout is used in place, with python/ on the path, and is laid out as a wheel is.
  set(package "${PROJECT_SOURCE_DIR}/python/stratir")
  set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${package}")
  set_target_properties(stratir_for_c PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${package}/lib")
  configure_file("${PROJECT_SOURCE_DIR}/include/stratir/runtime.h" "${package}/include/stratir/runtime.h" COPYONLY)
endif()
