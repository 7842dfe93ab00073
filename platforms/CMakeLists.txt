# The program, the unit tests and the extension modules of one platform, from one set of objects. rules.mk configures it.
cmake_minimum_required(VERSION 3.24)
project(onnxq_platform LANGUAGES CXX)

set(ONNXQ_PYTHONS "" CACHE STRING "The folders of the platform's own Pythons, each named after its version")
set(ONNXQ_NANOBIND "" CACHE PATH "The folder of nanobind's Python package")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR})
foreach(language C CXX)
  set(CMAKE_${language}_CREATE_STATIC_LIBRARY "<CMAKE_AR> ar rcs <TARGET> <OBJECTS>")
endforeach()

# Zig would add a sanitizer to the tests, which are not optimised.
add_compile_options(-DNDEBUG -fno-sanitize=undefined -ffunction-sections -fdata-sections)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  # Zig turns off each feature that the oldest processor lacks. No function's attribute turns this one on again.
  add_compile_options("SHELL:-Xclang -target-feature -Xclang +evex512")
endif()
if(WIN32)
  add_link_options(-Wl,--stack,8388608)  # As on the other systems, for nested graphs.
endif()

set(ONNXQ_BUILD_TESTS ON CACHE BOOL "")
get_filename_component(root .. ABSOLUTE)
add_subdirectory(${root} library EXCLUDE_FROM_ALL)

# Half of the time of a build would go to parsing these.
set(standard_headers <algorithm> <array> <chrono> <cmath> <filesystem> <functional> <map> <memory> <numeric> <optional>
  <ranges> <set> <span> <string> <unordered_map> <unordered_set> <variant> <vector>)
target_precompile_headers(onnxq PRIVATE ${standard_headers})
target_precompile_headers(onnxq_commands REUSE_FROM onnxq)
target_precompile_headers(onnxq_tests PRIVATE ${standard_headers} <gmock/gmock.h>)

# nanobind's CMake files describe the Python that runs here, so the modules are put together as its nb_combined.cpp says.
file(GLOB binding_sources CONFIGURE_DEPENDS ${root}/python/src/*.cc)
get_directory_property(program_sources DIRECTORY ${root} DEFINITION ONNXQ_PROGRAM_SOURCES)
set(nanobind_source ${ONNXQ_NANOBIND}/src/nb_combined.cpp)
set_source_files_properties(${nanobind_source} PROPERTIES COMPILE_OPTIONS "-fno-strict-aliasing;-w")
add_custom_target(modules)

foreach(python IN LISTS ONNXQ_PYTHONS)
  get_filename_component(version ${python} NAME)
  string(REPLACE . "" digits ${version})
  set(module module${digits})
  add_library(${module} SHARED ${binding_sources} ${nanobind_source} ${program_sources})
  add_dependencies(modules ${module})
  target_link_libraries(${module} PRIVATE onnxq_commands)
  # nanobind uses stderr without its header, which neither libc++ nor the limited API brings along.
  target_compile_options(${module} PRIVATE $<TARGET_PROPERTY:onnxq,COMPILE_OPTIONS> -Os "SHELL:-include cstdio")
  target_compile_definitions(${module} PRIVATE NB_COMPACT_ASSERTIONS $<TARGET_PROPERTY:onnxq,COMPILE_DEFINITIONS>)
  target_include_directories(${module} SYSTEM PRIVATE $<TARGET_PROPERTY:onnxq,INCLUDE_DIRECTORIES>
    ${ONNXQ_NANOBIND}/include ${ONNXQ_NANOBIND}/ext/robin_map/include ${python}/include/python${version} ${python}/include)

  # nanobind has the stable ABI from Python 3.12 on.
  if(version VERSION_GREATER_EQUAL 3.12)
    target_compile_definitions(${module} PRIVATE Py_LIMITED_API=0x030C0000)
    set(tag cp${digits}-abi3)
    set(suffix .abi3.so)
    set(import_library python3.lib)
  else()
    set(tag cp${digits}-cp${digits})
    set(suffix .so)
    set(import_library python${digits}.lib)
  endif()
  if(WIN32)
    set(suffix .pyd)
    target_link_libraries(${module} PRIVATE ${python}/libs/${import_library})
  elseif(APPLE)
    target_link_options(${module} PRIVATE -Wl,-undefined,dynamic_lookup)
  else()
    # A second copy of libc++ in the process must neither see this one nor stand in for it.
    target_link_options(${module} PRIVATE -Wl,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/module.map)
  endif()

  # package.py makes a wheel of each such folder.
  set(folder ${CMAKE_BINARY_DIR}/modules/${tag}-${ONNXQ_WHEEL_PLATFORM})
  set_target_properties(${module} PROPERTIES PREFIX "" OUTPUT_NAME _core SUFFIX ${suffix} CXX_VISIBILITY_PRESET hidden
    LIBRARY_OUTPUT_DIRECTORY ${folder} RUNTIME_OUTPUT_DIRECTORY ${folder} ARCHIVE_OUTPUT_DIRECTORY ${module})
endforeach()
