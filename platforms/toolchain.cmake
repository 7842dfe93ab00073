# Compiles for ONNXQ_PLATFORM with the program ONNXQ_ZIG: Clang, with libc++ and the C library of each system.

set(CMAKE_TRY_COMPILE_PLATFORM_VARIABLES ONNXQ_PLATFORM ONNXQ_ZIG)

# The system, the processor, Zig's name for both, and the tag of a wheel.
set(linux-x86_64 Linux x86_64 x86_64-linux-gnu.2.17 manylinux_2_17_x86_64)
set(linux-aarch64 Linux aarch64 aarch64-linux-gnu.2.17 manylinux_2_17_aarch64)
set(windows-x86_64 Windows AMD64 x86_64-windows-gnu win_amd64)
set(macos-arm64 Darwin arm64 aarch64-macos.11.0 macosx_11_0_arm64)
if(NOT DEFINED ${ONNXQ_PLATFORM})
  message(FATAL_ERROR "${CMAKE_CURRENT_LIST_FILE} has no platform named \"${ONNXQ_PLATFORM}\"")
endif()
set(row ${${ONNXQ_PLATFORM}})
list(POP_FRONT row CMAKE_SYSTEM_NAME CMAKE_SYSTEM_PROCESSOR zig_target ONNXQ_WHEEL_PLATFORM)

# Zig compiles libc++ for minutes whenever it links with other settings, so CMake's own probes must have these too.
set(CMAKE_CXX_COMPILER ${ONNXQ_ZIG} c++ -target ${zig_target} -O2 -s)
set(CMAKE_C_COMPILER ${ONNXQ_ZIG} cc -target ${zig_target} -O2 -s)
set(CMAKE_AR ${ONNXQ_ZIG} CACHE FILEPATH "")
set(CMAKE_INSTALL_NAME_TOOL true)
set(CMAKE_LINK_DEPENDS_USE_LINKER OFF)

# The host's libraries are for the host. Headers come only from CMAKE_INCLUDE_PATH.
set(CMAKE_FIND_USE_CMAKE_SYSTEM_PATH OFF)
set(CMAKE_DISABLE_FIND_PACKAGE_hwy ON)
set(CMAKE_DISABLE_FIND_PACKAGE_GTest ON)
