find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
include(GoogleTest)

add_library(kogia_test_support STATIC support/support.cc)
kogia_settings(kogia_test_support)
target_include_directories(kogia_test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(kogia_test_support PRIVATE KOGIA_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_link_libraries(kogia_test_support PUBLIC kogia_base GTest::gmock GTest::gtest_main rapidcheck)

function(kogia_test_settings target)
  kogia_settings(${target})
  # Tests compile far faster so, and the layers that they call stay optimised. Programs and libraries
  # can share precompiled headers only with one kind of position-independent code.
  target_compile_options(${target} PRIVATE -O0 -fPIC)
  # With its C++20 operators, g++ 13 and clang 16 would refuse EXPECT_EQ(string, json).
  target_compile_definitions(${target} PRIVATE JSON_HAS_THREE_WAY_COMPARISON=0)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON POSITION_INDEPENDENT_CODE OFF)
  target_link_libraries(${target} PRIVATE kogia_test_support)
endfunction()

file(CONFIGURE OUTPUT headers.cc CONTENT "")
add_library(kogia_test_headers STATIC ${CMAKE_CURRENT_BINARY_DIR}/headers.cc)
kogia_test_settings(kogia_test_headers)
target_precompile_headers(kogia_test_headers PRIVATE <filesystem> <fmt/format.h> <gmock/gmock.h>
                          <nlohmann/json.hpp> <random> <thread>)

function(kogia_test_program name)
  add_executable(${name} ${ARGN})
  kogia_test_settings(${name})
  target_precompile_headers(${name} REUSE_FROM kogia_test_headers)
endfunction()

function(kogia_discover_tests program label)
  gtest_discover_tests(${program} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES
                       PROPERTIES ENVIRONMENT RC_PARAMS=seed=1 LABELS ${label}
                       ${kogia_test_properties})
endfunction()

# kogia_test(LAYER sources...) makes `LAYER_test`, which sees that layer and those below it.
function(kogia_test layer)
  kogia_test_program(${layer}_test ${ARGN})
  target_link_libraries(${layer}_test PRIVATE kogia_${layer})
  kogia_discover_tests(${layer}_test ${layer})
endfunction()

if(KOGIA_MPI AND MPI_CXX_FOUND)
  set(kogia_mpirun ${CMAKE_CURRENT_SOURCE_DIR}/support/mpirun)
endif()

# The emulated GPU switches between fibers in x86 assembly.
if(kogia_has_cuda AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  set(kogia_emulator ${PROJECT_BINARY_DIR}/emulator)
endif()

# Found, not listed, so that no folder of tests can be forgotten.
file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(list IN LISTS lists)
  cmake_path(GET list PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
