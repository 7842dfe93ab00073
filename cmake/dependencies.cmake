# Takes each dependency from the system if it is there, else from a hash-pinned archive of its upstream project.
# Sets ONNXQ_DEPENDENCY_INCLUDES, ONNXQ_LINKED_LIBRARIES and ONNXQ_HIGHWAY_SOURCES.

include(FetchContent)
set(ONNXQ_ARCHIVES "" CACHE PATH "A folder of NAME.tar.gz files that stand in for the downloads")

set(onnxq_highway_archive google/highway/archive/1.0.3.tar.gz
  566fc77315878473d9a6bd815f7de78c73734acdcb745c3dde8579560ac5440e)
set(onnxq_protozero_archive mapbox/protozero/archive/refs/tags/v1.7.1.tar.gz
  27e0017d5b3ba06d646a3ec6391d5ccc8500db821be480aefd2e4ddc3de5ff99)
set(onnxq_cli11_archive CLIUtils/CLI11/archive/v2.1.2.tar.gz
  26291377e892ba0e5b4972cdfd4a2ab3bf53af8dac1f4ea8fe0d1376b625c8cb)
set(onnxq_json_archive nlohmann/json/archive/v3.11.2.tar.gz
  d69f9deb6a75e2580465c6c4c5111b89c4dc2fa94e3a85fcd2ffcd9a143d9273)
set(onnxq_fmt_archive fmtlib/fmt/archive/9.1.0.tar.gz
  5dea48d1fcddc3ec571ce2058e13910a0d4a6bab4cc09a809d8b1dd1c88ae6f2)
set(onnxq_xxhash_archive Cyan4973/xxHash/archive/v0.8.1.tar.gz
  3bb6b7d6f30c591dd65aaaff1c8b7a5b94d81687998ca9400082c739a690436c)
set(onnxq_googletest_archive google/googletest/archive/release-1.12.1.tar.gz
  81964fe578e9bd7c94dfdb09c8e4d6e6759e19967e397dbea48d1c10e45d0df2)

# Unpacks the archive of `name`, without running its CMake files, and sets `result` to its folder.
function(onnxq_download name result)
  list(GET onnxq_${name}_archive 0 path)
  list(GET onnxq_${name}_archive 1 hash)
  set(url https://github.com/${path})
  if(EXISTS "${ONNXQ_ARCHIVES}/${name}.tar.gz")
    set(url "${ONNXQ_ARCHIVES}/${name}.tar.gz")
  endif()
  message(STATUS "onnxq: taking ${name} from ${url}")
  FetchContent_Declare(onnxq_${name} URL ${url} URL_HASH SHA256=${hash} DOWNLOAD_EXTRACT_TIMESTAMP OFF
    SOURCE_SUBDIR no-cmake-files)
  FetchContent_MakeAvailable(onnxq_${name})
  set(${result} ${onnxq_${name}_SOURCE_DIR} PARENT_SCOPE)
endfunction()

# Adds the folder that holds `header`, which is `folder` within the archive, to ONNXQ_DEPENDENCY_INCLUDES.
function(onnxq_find_headers name header folder)
  find_path(found ${header} NO_CACHE)
  if(ONNXQ_DOWNLOAD_DEPENDENCIES OR NOT found)
    onnxq_download(${name} root)
    set(found ${root}/${folder})
  endif()
  set(ONNXQ_DEPENDENCY_INCLUDES ${ONNXQ_DEPENDENCY_INCLUDES} ${found} PARENT_SCOPE)
endfunction()

find_package(Threads REQUIRED)
set(ONNXQ_LINKED_LIBRARIES Threads::Threads)

# None of these is linked: src/base/text.cc compiles fmt, and xxHash is used inline.
onnxq_find_headers(protozero protozero/pbf_reader.hpp include)
onnxq_find_headers(json nlohmann/json.hpp include)
onnxq_find_headers(fmt fmt/format.h include)
onnxq_find_headers(xxhash xxhash.h .)
if(ONNXQ_BUILD_CLI OR ONNXQ_BUILD_PYTHON)
  onnxq_find_headers(cli11 CLI/CLI.hpp include)
endif()

if(NOT ONNXQ_DOWNLOAD_DEPENDENCIES)
  find_package(hwy 1.0.3 CONFIG QUIET)
endif()
if(hwy_FOUND)
  list(APPEND ONNXQ_LINKED_LIBRARIES hwy::hwy)
else()
  # Highway's run-time part is three files. Inside libonnxq, they leave an installed copy nothing to look for.
  onnxq_download(highway highway_root)
  list(APPEND ONNXQ_DEPENDENCY_INCLUDES ${highway_root})
  set(ONNXQ_HIGHWAY_SOURCES aligned_allocator.cc per_target.cc targets.cc)
  list(TRANSFORM ONNXQ_HIGHWAY_SOURCES PREPEND ${highway_root}/hwy/)
endif()

if(ONNXQ_BUILD_TESTS)
  if(NOT ONNXQ_DOWNLOAD_DEPENDENCIES)
    find_package(GTest 1.12 CONFIG QUIET)
  endif()
  if(NOT TARGET GTest::gmock)
    onnxq_download(googletest googletest_root)
    set(INSTALL_GTEST OFF CACHE BOOL "")
    add_subdirectory(${googletest_root} googletest EXCLUDE_FROM_ALL)
  endif()
endif()
