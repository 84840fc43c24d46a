# The example inside a careless project: no build type, an old standard, unsafe flags, and targets
# with the names of kogia's folders. ../check configures this; kogia's own build does not.
cmake_minimum_required(VERSION 3.22)
project(consumer LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 11)
set(CMAKE_CXX_FLAGS -ffast-math)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
foreach(name kogia base base_test tensor model runtime cli package)
  add_custom_target(${name})
endforeach()

add_subdirectory(examples)

if(CMAKE_BUILD_TYPE)
  message(FATAL_ERROR "kogia set its consumer's build type")
endif()
