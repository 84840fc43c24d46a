cmake_minimum_required(VERSION 3.22)
project(kogia VERSION 0.1.0 LANGUAGES CXX
        DESCRIPTION "Runs DeepSeek's architectures, from MHA to V4, on your own machine")

option(KOGIA_TESTS "Build the tests" OFF)
option(KOGIA_WERROR "Treat compiler warnings as errors" OFF)
option(KOGIA_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

include(cmake/dependencies.cmake)
include(cmake/layers.cmake)

foreach(layer base tensor kernels cache io hub text ops model engine cli)
  if(EXISTS ${PROJECT_SOURCE_DIR}/src/${layer}/CMakeLists.txt)
    add_subdirectory(src/${layer})
  endif()
endforeach()

if(KOGIA_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
