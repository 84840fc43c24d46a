# These programs run on whatever libcuda.so.1 they find. CTest shows them the emulator's, and
# scripts/check-gpu the machine's own.
if(NOT kogia_has_cuda)
  return()
endif()

add_test(NAME GpuToolkit.OneThatCannotBuildIsFoundOut
         COMMAND ${CMAKE_COMMAND} -P ${CMAKE_CURRENT_SOURCE_DIR}/toolkit_test.cmake)

if(KOGIA_SANITIZE MATCHES address)
  set(guards KOGIA_SANITIZE)
endif()
set(sources attention_test.cc both_backends.cc elementwise_test.cc expert_cache_test.cc
    engram_test.cc indexer_test.cc matmul_test.cc
    models_test.cc moe_test.cc planning_test.cc rows_test.cc sample_test.cc sequences_test.cc
    step_chain_test.cc step_test.cc ../runtime/sequence_fixture.cc)
if(kogia_emulator)
  add_library(emulated_cuda SHARED emulator/blas.cc emulator/driver.cc emulator/fibers.cc
              emulator/kernels.cc emulator/memory.cc
              ${PROJECT_SOURCE_DIR}/src/tensor/numbers.cc ${PROJECT_SOURCE_DIR}/src/tensor/weight.cc)
  kogia_settings(emulated_cuda)
  target_include_directories(emulated_cuda PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_include_directories(emulated_cuda SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
  target_compile_options(emulated_cuda PRIVATE -fno-strict-aliasing $<$<CONFIG:Release>:-O2>)
  target_compile_definitions(emulated_cuda PRIVATE ${guards})
  target_link_options(emulated_cuda PRIVATE -Wl,-Bsymbolic)
  set_target_properties(emulated_cuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1 UNITY_BUILD ON
                        LIBRARY_OUTPUT_DIRECTORY ${kogia_emulator})
  file(MAKE_DIRECTORY ${kogia_emulator})
  file(CREATE_LINK libcuda.so.1 ${kogia_emulator}/libcublasLt.so.${CUDAToolkit_VERSION_MAJOR} SYMBOLIC)
  list(APPEND sources emulator_test.cc device_choice_test.cc launches_test.cc emulator/fibers.cc)
  set(kogia_test_properties ENVIRONMENT_MODIFICATION
                            LD_LIBRARY_PATH=path_list_prepend:${kogia_emulator})
endif()

kogia_test(cuda ${sources})
target_link_libraries(cuda_test PRIVATE kogia_analysis kogia_scheduling)
target_compile_definitions(cuda_test PRIVATE ${guards})

kogia_test_program(cuda_training_test training/gradients_test.cc training/runs_test.cc
                   training/updater_test.cc)
target_link_libraries(cuda_training_test PRIVATE kogia_report)
kogia_discover_tests(cuda_training_test cuda)
if(kogia_emulator)
  target_sources(cuda_training_test PRIVATE training/plans_test.cc)
  add_dependencies(cuda_training_test emulated_cuda)
  add_dependencies(cuda_test emulated_cuda)
endif()
