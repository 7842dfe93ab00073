# The extension module onnxq._core. In a wheel it is installed; in a clone it is written into python/onnxq.

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

file(GLOB binding_sources CONFIGURE_DEPENDS src/*.cc)
nanobind_add_module(onnxq_python NB_SUPPRESS_WARNINGS ${binding_sources} ${ONNXQ_PROGRAM_SOURCES})
target_link_libraries(onnxq_python PRIVATE onnxq_commands)
onnxq_use_internals(onnxq_python)
set_target_properties(onnxq_python PROPERTIES OUTPUT_NAME _core INSTALL_RPATH $ORIGIN)

if(NOT SKBUILD)
  set_target_properties(onnxq_python PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/onnxq)
  return()
endif()

install(TARGETS onnxq_python DESTINATION onnxq)
# Debian has Highway as a shared library only. A wheel cannot hold links, so the file takes the name that is loaded.
if(TARGET hwy::hwy)
  get_target_property(highway_type hwy::hwy TYPE)
  if(highway_type STREQUAL "SHARED_LIBRARY")
    install(FILES $<TARGET_FILE:hwy::hwy> DESTINATION onnxq RENAME $<TARGET_SONAME_FILE_NAME:hwy::hwy>)
  endif()
endif()
