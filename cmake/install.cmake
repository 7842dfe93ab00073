# Installs the library as the package onnxq, with the target onnxq::onnxq, and the program.

include(CMakePackageConfigHelpers)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/onnxq)

install(TARGETS onnxq EXPORT onnxq-targets)
install(DIRECTORY include/onnxq TYPE INCLUDE)
install(EXPORT onnxq-targets NAMESPACE onnxq:: DESTINATION ${package_folder})
if(TARGET onnxq_cli)
  install(TARGETS onnxq_cli)
endif()

configure_file(cmake/onnxq-config.cmake.in onnxq-config.cmake @ONLY)
write_basic_package_version_file(onnxq-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/onnxq-config.cmake ${PROJECT_BINARY_DIR}/onnxq-config-version.cmake
  DESTINATION ${package_folder})
