find_package(GTest)
if(NOT GTest_FOUND)
  if(DEFINED ENV{STRATIR_TEST_ALL})
    message(FATAL_ERROR "The C++ tests need GoogleTest")
  endif()
  message(WARNING "The C++ tests are not built: they need GoogleTest")
  return()
endif()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *_test.cpp)
add_executable(stratir_tests ${sources})
stratir_compile_by_directory(stratir_tests)
target_include_directories(stratir_tests PRIVATE .)
target_link_libraries(stratir_tests PRIVATE stratir GTest::gtest_main)
# Optimising the tests' own code would take longer than running it.
target_compile_options(stratir_tests PRIVATE -O0)
target_compile_definitions(stratir_tests PRIVATE STRATIR_TESTS_FOLDER="${PROJECT_SOURCE_DIR}/tests")
add_test(NAME core COMMAND stratir_tests)

# All that has threads, so that a build with ThreadSanitizer can leave the compiler out.
add_executable(stratir_runtime_tests EXCLUDE_FROM_ALL runtime_test.cpp)
target_link_libraries(stratir_runtime_tests PRIVATE stratir_runtime GTest::gtest_main)
