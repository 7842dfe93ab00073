# How onnxq's own code is compiled.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

if(PROJECT_IS_TOP_LEVEL)
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "The type of build" FORCE)
  endif()
  find_program(ONNXQ_CCACHE ccache)
  if(ONNXQ_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
    # With these settings, all checkouts share their objects, and so does pip, which sets a locale of its own.
    set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_COMMAND} -E env
      CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_NOHASHDIR=1 CCACHE_SLOPPINESS=locale ${ONNXQ_CCACHE})
  endif()
endif()

if(ONNXQ_SANITIZE)
  add_compile_options(-fsanitize=${ONNXQ_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -g1)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${ONNXQ_SANITIZE})
endif()

# ONNXQ_PROGRAM_SOURCES go into each program and extension module, and not into the library.
if(WIN32)
  set(ONNXQ_SYSTEM win32)
  set(ONNXQ_PROGRAM_SOURCES ${PROJECT_SOURCE_DIR}/platforms/win32/path_imports.cc)
  add_compile_definitions(NOMINMAX WIN32_LEAN_AND_MEAN)
else()
  set(ONNXQ_SYSTEM posix)
endif()

# Sets `result` to the .cc files under `folder`, without those in a subfolder that is named for another system.
function(onnxq_find_sources result folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} ${folder}/*.cc)
  set(other_system posix win32)
  list(REMOVE_ITEM other_system ${ONNXQ_SYSTEM})
  list(FILTER sources EXCLUDE REGEX /${other_system}/)
  set(${result} ${sources} PARENT_SCOPE)
endfunction()

# Gives a target the headers under src/, the dependencies and the project's compiler options.
function(onnxq_use_internals target)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_include_directories(${target} SYSTEM PRIVATE ${ONNXQ_DEPENDENCY_INCLUDES})
  target_link_libraries(${target} PRIVATE ${ONNXQ_LINKED_LIBRARIES})
  target_compile_definitions(${target} PRIVATE ONNXQ_VERSION="${PROJECT_VERSION}")
  set_target_properties(${target} PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
  # A fused multiply-add rounds once, not twice, and would make the output depend on the processor.
  target_compile_options(${target} PRIVATE -ffp-contract=off -Wall -Wextra -Wno-missing-field-initializers)
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
    # GCC 12 reports overlapping copies inside std::string where there are none.
    target_compile_options(${target} PRIVATE -Wno-restrict)
  endif()
  if(ONNXQ_WERROR)
    target_compile_options(${target} PRIVATE -Werror)
    # Clang reports the deprecated call that libstdc++ 12 makes inside std::stable_sort.
    target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:Clang>:-Wno-error=deprecated-declarations>)
  endif()
endfunction()
