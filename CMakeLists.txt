cmake_minimum_required(VERSION 3.22)
project(kogia VERSION 0.1.0 LANGUAGES CXX
        DESCRIPTION "Runs DeepSeek's architectures, from MHA to V4, on your own machine")

option(KOGIA_CUDA "Run on NVIDIA GPUs, if the CUDA toolkit is installed" ${PROJECT_IS_TOP_LEVEL})
option(KOGIA_MPI "Run on several machines, if MPI is installed" ${PROJECT_IS_TOP_LEVEL})
option(KOGIA_PYTHON "Build the Python package, with nanobind" OFF)
option(KOGIA_TESTS "Build the tests" OFF)
option(KOGIA_WERROR "Treat compiler warnings as errors" OFF)
set(KOGIA_SANITIZE "" CACHE STRING "Sanitizers, as for -fsanitize: address,undefined or thread")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

# A folder compiled as one file parses its headers once, which halves a first build.
if(NOT DEFINED CMAKE_UNITY_BUILD)
  set(CMAKE_UNITY_BUILD ON)
endif()

include(cmake/dependencies.cmake)
include(cmake/layers.cmake)

# Each layer's folder, after those of the layers that it uses. Its last part names the layer.
foreach(folder IN ITEMS
        base tensor comm cache io io/hub text text/jinja text/grammar text/chat
        backend backend/cpu/kernels backend/cpu backend/cuda ops model
        runtime runtime/sampling runtime/speculation runtime/scheduling analysis convert
        train/recipe train/data eval train report)
  add_subdirectory(src/${folder})
  cmake_path(GET folder FILENAME layer)
  list(APPEND kogia_library_layers ${layer})
endforeach()
include(cmake/library.cmake)

if(PROJECT_IS_TOP_LEVEL)
  add_subdirectory(src/server)
  add_subdirectory(src/cli)
  if(KOGIA_PYTHON)
    add_subdirectory(src/python)
  endif()
  add_subdirectory(benchmarks)
  include(cmake/packaging.cmake)
endif()

if(KOGIA_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
