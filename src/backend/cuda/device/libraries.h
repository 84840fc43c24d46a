#pragma once

// The functions of NVIDIA's libraries that the GPU calls, found at run time. The headers' macros
// add each name's version.

#include <cublasLt.h>
#include <cuda.h>

#include <string_view>

namespace kogia::cuda {

// clang-format off
#define KOGIA_DRIVER_FUNCTIONS(X) \
  X(cuInit) X(cuGetErrorString) X(cuDeviceGet) X(cuDeviceGetName) X(cuDeviceGetAttribute) \
  X(cuDeviceGetCount) X(cuDeviceGetUuid) X(cuEventElapsedTime) X(cuLaunchHostFunc) \
  X(cuDevicePrimaryCtxRetain) X(cuDevicePrimaryCtxRelease) X(cuCtxSetCurrent) \
  X(cuModuleLoadData) X(cuModuleUnload) X(cuModuleGetFunction) X(cuFuncSetAttribute) \
  X(cuMemGetInfo) X(cuMemAlloc) X(cuMemFree) X(cuMemHostAlloc) X(cuMemFreeHost) \
  X(cuMemcpyHtoDAsync) X(cuMemcpyDtoHAsync) X(cuStreamCreateWithPriority) X(cuStreamDestroy) \
  X(cuStreamSynchronize) X(cuEventCreate) X(cuEventDestroy) X(cuEventRecord) \
  X(cuEventSynchronize) X(cuLaunchKernel) X(cuGraphCreate) X(cuGraphDestroy) \
  X(cuGraphAddKernelNode) X(cuGraphInstantiate) X(cuGraphExecKernelNodeSetParams) \
  X(cuGraphLaunch) X(cuGraphExecDestroy) X(cuMemHostRegister) X(cuMemHostUnregister) \
  X(cuStreamWaitEvent) X(cuStreamQuery) X(cuStreamBatchMemOp) X(cuGraphAddBatchMemOpNode) \
  X(cuGraphExecBatchMemOpNodeSetParams)

#define KOGIA_BLAS_FUNCTIONS(X) \
  X(cublasLtCreate) X(cublasLtDestroy) X(cublasLtGetVersion) X(cublasLtGetStatusString) \
  X(cublasLtMatmulDescCreate) X(cublasLtMatmulDescDestroy) X(cublasLtMatmulDescSetAttribute) \
  X(cublasLtMatrixLayoutCreate) X(cublasLtMatrixLayoutDestroy) X(cublasLtMatmulPreferenceCreate) \
  X(cublasLtMatmulPreferenceDestroy) X(cublasLtMatmulPreferenceSetAttribute) \
  X(cublasLtMatrixLayoutSetAttribute) X(cublasLtMatmulAlgoGetHeuristic) X(cublasLtMatmul)
// clang-format on

// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define KOGIA_POINTER_TO(name) decltype(&::name) name = nullptr;

struct Driver {
  KOGIA_DRIVER_FUNCTIONS(KOGIA_POINTER_TO)

  void check(CUresult result, std::string_view doing) const;
};

struct BlasFunctions {
  KOGIA_BLAS_FUNCTIONS(KOGIA_POINTER_TO)

  void check(cublasStatus_t status) const;
};

#undef KOGIA_POINTER_TO

// Started, with at least one GPU.
Driver load_driver();
BlasFunctions load_blas();

}  // namespace kogia::cuda
