# A project of its own. With Stratir installed under PREFIX:
#   cmake -S . -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build && build/matmul
cmake_minimum_required(VERSION 3.16)
project(StratirExample LANGUAGES CXX)

find_package(Stratir 0.1 REQUIRED)
add_executable(matmul matmul.cpp)
target_link_libraries(matmul PRIVATE Stratir::stratir)
