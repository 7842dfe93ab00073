# The unit tests, as one program.

file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS tests/unit/*.cc)
add_executable(onnxq_tests ${test_sources})
target_include_directories(onnxq_tests PRIVATE tests/unit)
target_link_libraries(onnxq_tests PRIVATE onnxq GTest::gmock GTest::gtest_main)
onnxq_use_internals(onnxq_tests)
# Optimising the tests' own code takes far longer than running it.
target_compile_options(onnxq_tests PRIVATE -O0)

add_test(NAME unit COMMAND onnxq_tests --gtest_brief=1)
set_tests_properties(unit PROPERTIES FAIL_REGULAR_EXPRESSION "\\[  SKIPPED \\];DISABLED TEST")
