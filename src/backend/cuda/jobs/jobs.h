#pragma once

// The kernels, each with the job that the host gives it. Every pointer in a job is to the GPU's
// memory or to pinned memory of the host. Grids and blocks have one dimension, and all shared
// memory is sized at the launch.

#include <cstddef>

#include "tensor/format.h"
#include "tensor/view.h"

// Jobs are compared byte by byte, so they have `spare` bytes in place of padding.
#pragma GCC diagnostic push
#pragma GCC diagnostic warning "-Wpadded"
#include "backend/cuda/jobs/attention.h"
#include "backend/cuda/jobs/elementwise.h"
#include "backend/cuda/jobs/engram.h"
#include "backend/cuda/jobs/experts.h"
#include "backend/cuda/jobs/indexer.h"
#include "backend/cuda/jobs/matmul.h"
#include "backend/cuda/jobs/mhc.h"
#include "backend/cuda/jobs/moe.h"
#include "backend/cuda/jobs/rows.h"
#include "backend/cuda/jobs/sample.h"
#include "backend/cuda/jobs/training/attention.h"
#include "backend/cuda/jobs/training/gemm.h"
#include "backend/cuda/jobs/training/loss.h"
#include "backend/cuda/jobs/training/moe.h"
#include "backend/cuda/jobs/training/rows.h"
#include "backend/cuda/jobs/training/update.h"
#pragma GCC diagnostic pop

namespace kogia::cuda {

// X(name, job, most threads, blocks that must fit on one processor, function)
#define KOGIA_KERNELS(X)           \
  KOGIA_ACTIVATIONS_KERNELS(X)     \
  KOGIA_ATTENTION_KERNELS(X)       \
  KOGIA_ELEMENTWISE_KERNELS(X)     \
  KOGIA_ENGRAM_KERNELS(X)          \
  KOGIA_EXPERTS_KERNELS(X)         \
  KOGIA_INDEXER_KERNELS(X)         \
  KOGIA_LAYOUT_KERNELS(X)          \
  KOGIA_MATMUL_KERNELS(X)          \
  KOGIA_MHC_KERNELS(X)             \
  KOGIA_MOE_KERNELS(X)             \
  KOGIA_ROW_KERNELS(X)             \
  KOGIA_SAMPLE_KERNELS(X)          \
  KOGIA_LOSS_KERNELS(X)            \
  KOGIA_TRAIN_ATTENTION_KERNELS(X) \
  KOGIA_TRAIN_GEMM_KERNELS(X)      \
  KOGIA_TRAIN_MOE_KERNELS(X)       \
  KOGIA_TRAIN_ROW_KERNELS(X)       \
  KOGIA_UPDATE_KERNELS(X)

#define KOGIA_KERNEL_NAME(name, ...) name,
enum class Kernel : std::uint8_t { KOGIA_KERNELS(KOGIA_KERNEL_NAME) wait };
#undef KOGIA_KERNEL_NAME

}  // namespace kogia::cuda
