# The two libraries that C and C++ users link. They export only what include/stratir declares.
add_library(stratir_c_calls OBJECT runtime.cpp)
target_include_directories(stratir_c_calls PRIVATE "${PROJECT_SOURCE_DIR}/include")
target_link_libraries(stratir_c_calls PRIVATE stratir_runtime)

function(stratir_public_library target name file_name)
  add_library(${target} SHARED $<TARGET_OBJECTS:stratir_c_calls> ${ARGN})
  add_library(Stratir::${name} ALIAS ${target})
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name} OUTPUT_NAME ${file_name})
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_link_options(${target} PRIVATE LINKER:--gc-sections
                      "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
  # Workers of the thread pool outlive every module, so the code that they run must stay loaded.
  target_link_options(${target} PRIVATE LINKER:-z,nodelete)
  install(TARGETS ${target} EXPORT Stratir-${name} COMPONENT ${name} INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(EXPORT Stratir-${name} NAMESPACE Stratir:: DESTINATION ${package_folder} COMPONENT ${name})
  install(FILES "${PROJECT_SOURCE_DIR}/include/stratir/${name}.h" DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/stratir
          COMPONENT ${name})
endfunction()

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/Stratir)

stratir_public_library(stratir_for_c runtime stratir_runtime)
target_link_libraries(stratir_for_c PRIVATE stratir_runtime)

stratir_public_library(stratir_for_cpp stratir stratir compiler.cpp)
target_link_libraries(stratir_for_cpp PRIVATE stratir)
target_compile_features(stratir_for_cpp INTERFACE cxx_std_17)

write_basic_package_version_file(StratirConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES StratirConfig.cmake "${CMAKE_CURRENT_BINARY_DIR}/StratirConfigVersion.cmake"
        DESTINATION ${package_folder} COMPONENT runtime)
