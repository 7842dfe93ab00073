# The unit tests, as one program.

# Most of the time of an unoptimised build goes to these, so the sanitized builds precompile them.
set(ONNXQ_STANDARD_HEADERS <algorithm> <filesystem> <functional> <map> <memory> <optional> <span> <string>
  <unordered_map> <vector>)

onnxq_find_sources(test_sources tests/unit)
add_executable(onnxq_tests ${test_sources} ${ONNXQ_PROGRAM_SOURCES})
target_include_directories(onnxq_tests PRIVATE tests/unit)
target_link_libraries(onnxq_tests PRIVATE onnxq GTest::gmock GTest::gtest_main)
onnxq_use_internals(onnxq_tests)
# Optimising the tests' own code takes far longer than running it.
target_compile_options(onnxq_tests PRIVATE -O0)

add_test(NAME unit COMMAND onnxq_tests --gtest_brief=1)
set_tests_properties(unit PROPERTIES FAIL_REGULAR_EXPRESSION "\\[  SKIPPED \\];DISABLED TEST")

# The tests of the code that threads share, with only the files that they need, since a sanitized build is slow.
if(ONNXQ_SANITIZE STREQUAL "thread")
  file(GLOB thread_sources CONFIGURE_DEPENDS src/base/*.cc src/encode/*.cc src/kernels/*.cc tests/unit/encode/*.cc)
  add_executable(onnxq_thread_tests ${thread_sources} ${ONNXQ_HIGHWAY_SOURCES} src/platform/file.cc
    src/platform/posix/file.cc src/tensor/bytes.cc src/tensor/tensor.cc tests/unit/base/workers_test.cc
    tests/unit/kernels/reference.cc)
  target_include_directories(onnxq_thread_tests PRIVATE include tests/unit)
  target_link_libraries(onnxq_thread_tests PRIVATE GTest::gmock GTest::gtest_main)
  onnxq_use_internals(onnxq_thread_tests)
  # A race does not depend on the instruction set, so one is enough.
  target_compile_definitions(onnxq_thread_tests PRIVATE HWY_COMPILE_ONLY_STATIC)
  target_precompile_headers(onnxq_thread_tests PRIVATE ${ONNXQ_STANDARD_HEADERS})
endif()
