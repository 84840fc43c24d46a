kogia_layer(cuda
  SOURCES cuda_backend.cc elementwise.cc embed.cc engram.cc layout.cc mhc.cc norm.cc page_pool.cc
          probes.cc rope.cc row_chains.cc sample.cc store.cc weights.cc attention/attention.cc
          attention/compress.cc attention/cuts.cc attention/indexer.cc attention/layout.cc
          device/page_heap.cc device/queue.cc device/table_buffer.cc matmul/gemm.cc matmul/gemv.cc
          matmul/matmul.cc moe/expert_cache.cc moe/expert_heat.cc moe/expert_products.cc
          moe/host_experts.cc moe/matrix_sender.cc moe/moe.cc moe/route.cc training/attention.cc
          training/gemm.cc training/indexer.cc training/loss.cc training/matmul.cc training/mhc.cc
          training/moe.cc training/queries.cc training/rows.cc training/train_backend.cc
          training/updater.cc
  USES cpu)
if(NOT kogia_has_cuda)
  target_sources(kogia_cuda PRIVATE device/no_device.cc)
  return()
endif()

# Nothing of NVIDIA's is linked: the driver and cuBLASLt are loaded when a model asks for the GPU.
target_sources(kogia_cuda PRIVATE device/blas.cc device/cuda_device.cc device/driver_stream.cc
               device/launch_timer.cc device/libraries.cc)
target_include_directories(kogia_cuda SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
target_compile_definitions(kogia_cuda PRIVATE KOGIA_CUDA_LIBRARIES="${CUDAToolkit_LIBRARY_DIR}")
target_link_libraries(kogia_cuda PRIVATE ${CMAKE_DL_LIBS})
if(KOGIA_SANITIZE AND CMAKE_CXX_COMPILER_ID MATCHES Clang)
  # That check takes the same type in a loaded library for another.
  target_compile_options(kogia_cuda PRIVATE -fno-sanitize=function)
endif()

set(image ${CMAKE_CURRENT_BINARY_DIR}/kernels.fatbin)
set(flags -std=c++20 --fatbin --fmad=false --threads 0 -Xfatbin=-compress-all
          -I ${PROJECT_SOURCE_DIR}/src -Xptxas=--warn-on-spills,--warn-on-local-memory-usage)
if(KOGIA_WERROR)
  list(APPEND flags -Werror=all-warnings -Xptxas=--warning-as-error)
endif()
foreach(architecture IN LISTS KOGIA_CUDA_ARCHITECTURES)
  list(APPEND flags -gencode=arch=compute_${architecture},code=sm_${architecture})
  # The driver compiles PTX only for later GPUs, and sm_100 comes before sm_120.
  if(NOT DEFINED portable OR architecture LESS_EQUAL 100)
    set(portable ${architecture})
  endif()
endforeach()
if(KOGIA_CUDA_ARCHITECTURES)
  file(GLOB_RECURSE kernel_files CONFIGURE_DEPENDS jobs/* kernels/*)
  add_custom_command(
    OUTPUT ${image}
    COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} ${flags}
            -gencode=arch=compute_${portable},code=compute_${portable} # for other GPUs
            ${CMAKE_CURRENT_SOURCE_DIR}/kernels/kernels.cu -o ${image}
    DEPENDS ${kernel_files} ../update_factors.h ../../tensor/format.h ../../tensor/view.h
    COMMENT "Compiling the CUDA kernels" VERBATIM)
else()
  add_custom_command(OUTPUT ${image} COMMAND ${CMAKE_COMMAND} -E touch ${image} VERBATIM)
endif()
configure_file(device/image.cc.in image.cc @ONLY)
target_sources(kogia_cuda PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/image.cc)
set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/image.cc PROPERTIES OBJECT_DEPENDS ${image}
                            SKIP_UNITY_BUILD_INCLUSION ON)
