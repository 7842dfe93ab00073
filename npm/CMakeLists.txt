# The core as WebAssembly: onnxq.wasm, and onnxq.mjs, which loads it. Configure it with emcmake.
cmake_minimum_required(VERSION 3.24)
project(onnxq_wasm LANGUAGES CXX)

# The core needs only the headers of its dependencies, Highway's too, as there is one SIMD target. Those that the host
# has are linked into a folder of their own, away from its C library. The core downloads the others.
set(headers ${CMAKE_BINARY_DIR}/headers)
file(MAKE_DIRECTORY ${headers})
foreach(header CLI/CLI.hpp fmt/format.h hwy/highway.h nlohmann/json.hpp protozero/pbf_reader.hpp xxhash.h)
  string(REGEX REPLACE "/.*" "" entry ${header})
  find_path(${entry}_folder ${header} PATHS /usr/local/include /usr/include NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH)
  if(${entry}_folder)
    file(CREATE_LINK ${${entry}_folder}/${entry} ${headers}/${entry} SYMBOLIC)
  endif()
endforeach()
list(APPEND CMAKE_INCLUDE_PATH ${headers})
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE BOTH)
set(CMAKE_FIND_USE_CMAKE_SYSTEM_PATH OFF)
set(CMAKE_FIND_USE_SYSTEM_ENVIRONMENT_PATH OFF)
if(hwy_folder)
  file(WRITE ${CMAKE_FIND_PACKAGE_REDIRECTS_DIR}/hwy-config.cmake "add_library(hwy::hwy INTERFACE IMPORTED GLOBAL)\n")
  file(WRITE ${CMAKE_FIND_PACKAGE_REDIRECTS_DIR}/hwy-config-version.cmake "set(PACKAGE_VERSION_COMPATIBLE TRUE)\n")
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(ONNXQ_INSTALL OFF CACHE BOOL "")
# size_t has 32 bits here. Counts of 64 bits are narrowed to it only for what is in memory. With -matomics, the same
# objects could be linked with threads.
add_compile_options(-Os -DNDEBUG -msimd128 -fwasm-exceptions -matomics -Wno-c++11-narrowing)
add_subdirectory(.. library EXCLUDE_FROM_ALL)

get_filename_component(root .. ABSOLUTE)
set_target_properties(onnxq onnxq_commands PROPERTIES POSITION_INDEPENDENT_CODE OFF)
# Most of the time of a build would go to parsing these.
target_precompile_headers(onnxq PRIVATE <algorithm> <array> <chrono> <cmath> <filesystem> <functional> <map> <memory>
  <numeric> <optional> <set> <span> <string> <unordered_map> <unordered_set> <variant> <vector> <fmt/core.h>)
set_source_files_properties(${root}/src/base/text.cc TARGET_DIRECTORY onnxq PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
target_precompile_headers(onnxq_commands REUSE_FROM onnxq)
# Only the code that touches every weight is worth more bytes.
file(GLOB fast_sources ${root}/src/kernels/*.cc ${root}/src/encode/*.cc)
set_source_files_properties(${fast_sources} TARGET_DIRECTORY onnxq
  PROPERTIES COMPILE_OPTIONS -O3 SKIP_PRECOMPILE_HEADERS ON)

file(GLOB binding_sources CONFIGURE_DEPENDS core/*.cc)
add_executable(onnxq_wasm ${binding_sources})
set_target_properties(onnxq_wasm PROPERTIES OUTPUT_NAME onnxq SUFFIX .mjs)
target_include_directories(onnxq_wasm PRIVATE ${root}/src)
target_include_directories(onnxq_wasm SYSTEM PRIVATE $<TARGET_PROPERTY:onnxq,INCLUDE_DIRECTORIES>)
target_compile_options(onnxq_wasm PRIVATE $<TARGET_PROPERTY:onnxq,COMPILE_OPTIONS>)
target_link_libraries(onnxq_wasm PRIVATE onnxq_commands)
# The stack is as large as a native program's, for nested graphs. The host compiles the module and hands it over.
# Linking with -O1 spares a slow run of wasm-opt.
target_link_options(onnxq_wasm PRIVATE -O1 -sSUPPORT_LONGJMP=0 -fwasm-exceptions --no-entry -sFILESYSTEM=0
  -sSTACK_SIZE=8MB -sALLOW_MEMORY_GROWTH -sMAXIMUM_MEMORY=4GB -sENVIRONMENT=worker -sDYNAMIC_EXECUTION=0
  -sEXPORTED_FUNCTIONS=_free -sINCOMING_MODULE_JS_API=instantiateWasm
  -sEXPORTED_RUNTIME_METHODS=UTF8ToString,stringToNewUTF8)
