# A project of its own, which knows onnxq only as an installed package.
cmake_minimum_required(VERSION 3.24)
project(consumer LANGUAGES CXX)

find_package(onnxq 0.1 REQUIRED)
foreach(program consumer released_program)
  add_executable(${program} ${program}.cc)
  target_link_libraries(${program} PRIVATE onnxq::onnxq)
endforeach()
