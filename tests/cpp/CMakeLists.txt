find_package(GTest REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *_test.cpp)
add_executable(stratir_tests ${sources})
stratir_compile_by_directory(stratir_tests)
target_include_directories(stratir_tests PRIVATE .)
target_link_libraries(stratir_tests PRIVATE stratir GTest::gtest_main)
# Optimising the tests' own code would take longer than running it.
target_compile_options(stratir_tests PRIVATE -O0)
add_test(NAME core COMMAND stratir_tests)
