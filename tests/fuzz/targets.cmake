# The libFuzzer programs. They share the sanitized library with the unit tests, so that it is compiled once.

if(NOT CMAKE_CXX_COMPILER_ID MATCHES "Clang")
  message(FATAL_ERROR "ONNXQ_FUZZ needs Clang with libFuzzer; set CMAKE_CXX_COMPILER")
endif()

target_compile_options(onnxq PRIVATE -fsanitize=fuzzer-no-link)
target_precompile_headers(onnxq PRIVATE ${ONNXQ_STANDARD_HEADERS})
target_precompile_headers(onnxq_tests PRIVATE ${ONNXQ_STANDARD_HEADERS} <gmock/gmock.h>)
# Tracing every comparison in the loops over weights would cost most of each run, and unoptimised SIMD code as much.
file(GLOB kernel_sources CONFIGURE_DEPENDS src/kernels/*.cc)
set_source_files_properties(${kernel_sources} PROPERTIES
  COMPILE_OPTIONS "-O1;-fno-sanitize=fuzzer-no-link" SKIP_PRECOMPILE_HEADERS ON)

foreach(part support wire_mutator invented_calibration)
  add_library(fuzz_${part} OBJECT EXCLUDE_FROM_ALL tests/fuzz/${part}.cc)
  target_link_libraries(fuzz_${part} PUBLIC onnxq)
  # These run for every input, and are not what is being tested.
  target_compile_options(fuzz_${part} PRIVATE -O1)
  onnxq_use_internals(fuzz_${part})
endforeach()

foreach(name reader pipeline json checkpoint)
  add_executable(fuzz_${name} EXCLUDE_FROM_ALL tests/fuzz/${name}.cc)
  target_link_libraries(fuzz_${name} PRIVATE fuzz_support)
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  onnxq_use_internals(fuzz_${name})
endforeach()
target_link_libraries(fuzz_reader PRIVATE fuzz_wire_mutator)
target_link_libraries(fuzz_pipeline PRIVATE fuzz_wire_mutator fuzz_invented_calibration)
