// cuBLASLt's product as its documentation defines it, on matrices that lie column by column.

#include <cublasLt.h>

#include <cstring>
#include <vector>

#include "machine.h"
#include "tensor/numbers.h"
#include "tensor/weight.h"

struct cublasLtContext {};

namespace kogia::emulator {
namespace {

struct Layout {
  cudaDataType type;
  std::size_t rows, cols, step;
  std::int32_t batch = 1;
  std::int64_t batch_step = 0;

  [[nodiscard]] std::size_t value_bytes() const { return type == CUDA_R_32F ? 4 : 2; }

  // One of the batch or its transpose, column by column, without gaps.
  [[nodiscard]] std::vector<float> read(const void* data, int member, bool transposed) const {
    std::vector<float> values(rows * cols);
    for (std::size_t col = 0; col < cols; ++col) {
      for (std::size_t row = 0; row < rows; ++row) {
        values[transposed ? row * cols + col : col * rows + row] =
            decode_value(type == CUDA_R_32F   ? Format::f32
                         : type == CUDA_R_16F ? Format::f16
                                              : Format::bf16,
                         static_cast<const std::byte*>(data),
                         static_cast<Size>(member * batch_step + col * step + row));
      }
    }
    return values;
  }

  void write(void* data, int member, std::size_t index, float value) const {
    const std::size_t at = member * batch_step + index / rows * step + index % rows;
    if (type == CUDA_R_32F) static_cast<float*>(data)[at] = value;
    if (type == CUDA_R_16BF) static_cast<std::uint16_t*>(data)[at] = encode_bf16(value);
  }

  void check(const void* data, std::uint64_t alignment) const {
    if (!is_allocated(data,
                      ((batch - 1) * batch_step + (cols - 1) * step + rows) * value_bytes())) {
      fault("a matrix for cuBLASLt leaves its allocation");
    }
    if ((reinterpret_cast<std::uintptr_t>(data) | (step | batch_step) * value_bytes()) %
            alignment !=
        0) {
      fault("a matrix is less aligned than cuBLASLt was promised");
    }
  }
};

const Layout& layout_in(cublasLtMatrixLayout_t opaque) {
  return *reinterpret_cast<const Layout*>(opaque);
}

// A preference, and then an algorithm, is the workspace and the four matrices' alignments.
constexpr int workspace = 4;

template <class Opaque>
cublasStatus_t make(Opaque** made, const Opaque& value = {}) {
  *made = new Opaque(value);
  return CUBLAS_STATUS_SUCCESS;
}

template <class Opaque>
cublasStatus_t unmake(Opaque* made) {
  delete made;
  return CUBLAS_STATUS_SUCCESS;
}

}  // namespace
}  // namespace kogia::emulator

using namespace kogia::emulator;  // NOLINT(google-build-using-namespace)

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

std::size_t cublasLtGetVersion() { return CUBLAS_VERSION; }
const char* cublasLtGetStatusString(cublasStatus_t /*status*/) { return "an emulated error"; }

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  const auto lock = enter();
  return make(handle);
}
cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) {
  const auto lock = enter();
  return unmake(handle);
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* operation,
                                        cublasComputeType_t compute, cudaDataType_t scale) {
  if (compute != CUBLAS_COMPUTE_32F || scale != CUDA_R_32F) return CUBLAS_STATUS_NOT_SUPPORTED;
  return make(operation);
}
cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t operation) {
  return unmake(operation);
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t operation,
                                              cublasLtMatmulDescAttributes_t attribute,
                                              const void* value, std::size_t bytes) {
  const int index = attribute - CUBLASLT_MATMUL_DESC_TRANSA;
  if (index < 0 || index > 1 || bytes != 4) return CUBLAS_STATUS_INVALID_VALUE;
  std::memcpy(&operation->data[index], value, bytes);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type,
                                          std::uint64_t rows, std::uint64_t cols,
                                          std::int64_t step) {
  if (rows == 0 || cols == 0 || step < static_cast<std::int64_t>(rows)) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  *layout = reinterpret_cast<cublasLtMatrixLayout_t>(
      new Layout{type, rows, cols, static_cast<std::size_t>(step)});
  return CUBLAS_STATUS_SUCCESS;
}
cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t layout,
                                                cublasLtMatrixLayoutAttribute_t attribute,
                                                const void* value, std::size_t bytes) {
  Layout& own = *reinterpret_cast<Layout*>(layout);
  if (attribute == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT && bytes == sizeof own.batch) {
    std::memcpy(&own.batch, value, bytes);
  } else if (attribute == CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET &&
             bytes == sizeof own.batch_step) {
    std::memcpy(&own.batch_step, value, bytes);
  } else {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  return CUBLAS_STATUS_SUCCESS;
}
cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) {
  return unmake(&layout_in(layout));
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* preference) {
  return make(preference, {{256, 256, 256, 256, 0}});
}
cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) {
  return unmake(preference);
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t preference,
                                                    cublasLtMatmulPreferenceAttributes_t attribute,
                                                    const void* value, std::size_t bytes) {
  if (attribute == CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK && bytes == 4)
    return CUBLAS_STATUS_SUCCESS;
  const bool room = attribute == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES;
  const int index = room ? workspace : attribute - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES;
  if (index < 0 || index > workspace || bytes != (room ? 8 : 4)) return CUBLAS_STATUS_INVALID_VALUE;
  std::memcpy(&preference->data[index], value, bytes);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t /*handle*/,
                                              cublasLtMatmulDesc_t operation,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int /*wanted*/,
                                              cublasLtMatmulHeuristicResult_t* results,
                                              int* found) {
  const auto lock = enter();
  const auto shape = [&](cublasLtMatrixLayout_t layout, int which) {
    const Layout& own = layout_in(layout);
    return operation->data[which] == CUBLAS_OP_T ? std::pair(own.cols, own.rows)
                                                 : std::pair(own.rows, own.cols);
  };
  const Layout& out = layout_in(d);
  const bool keeps_bf16 = out.type == CUDA_R_16BF && layout_in(a).type == CUDA_R_16BF;
  if (c != d || layout_in(a).type != layout_in(b).type || (out.type != CUDA_R_32F && !keeps_bf16) ||
      shape(a, 0).second != shape(b, 1).first ||
      std::pair(shape(a, 0).first, shape(b, 1).second) != std::pair(out.rows, out.cols) ||
      layout_in(a).batch != out.batch || layout_in(b).batch != out.batch) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  std::memcpy(results->algo.data, preference->data, sizeof results->algo.data);
  *found = 1;
  return CUBLAS_STATUS_SUCCESS;
}

// D = α · op(A) · op(B) + β · C.
cublasStatus_t cublasLtMatmul(cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t operation,
                              const void* alpha, const void* a, cublasLtMatrixLayout_t a_layout,
                              const void* b, cublasLtMatrixLayout_t b_layout, const void* beta,
                              const void* c, cublasLtMatrixLayout_t c_layout, void* d,
                              cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t* algorithm, void* room,
                              std::size_t room_bytes, cudaStream_t stream) {
  const auto lock = enter();
  if (room_bytes < algorithm->data[workspace] || !is_allocated(room, room_bytes)) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  layout_in(a_layout).check(a, algorithm->data[0]);
  layout_in(b_layout).check(b, algorithm->data[1]);
  layout_in(c_layout).check(c, algorithm->data[2]);
  layout_in(d_layout).check(d, algorithm->data[3]);
  if (is_named_by("SKIPPED", "kogia_cublaslt")) return CUBLAS_STATUS_SUCCESS;
  stream->work.emplace_back([=, factor = *static_cast<const float*>(alpha),
                             kept = *static_cast<const float*>(beta), ops = *operation,
                             left = layout_in(a_layout), right = layout_in(b_layout),
                             out = layout_in(d_layout)] {
    for (int member = 0; member < out.batch; ++member) {
      const std::vector<float> x = left.read(a, member, ops.data[0] != CUBLAS_OP_T);
      const std::vector<float> y = right.read(b, member, ops.data[1] == CUBLAS_OP_T);
      const std::vector<float> before =
          kept != 0 ? out.read(c, member, false) : std::vector<float>();
      const std::size_t depth = x.size() / out.rows;
      for (std::size_t i = 0; i < out.rows * out.cols; ++i) {
        const float* const row = &x[i % out.rows * depth];
        const float* const col = &y[i / out.rows * depth];
        float sum = 0;
        for (std::size_t k = 0; k < depth; ++k) sum += row[k] * col[k];
        out.write(d, member, i, kept != 0 ? factor * sum + kept * before[i] : factor * sum);
      }
    }
  });
  return CUBLAS_STATUS_SUCCESS;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
