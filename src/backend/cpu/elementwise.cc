#include <algorithm>
#include <array>
#include <cmath>

#include "backend/cpu/cpu_backend.h"

namespace kogia {

void CpuBackend::copy(Tensor from, Tensor to) {
  const FloatView source = from.as_words().host();
  const FloatView out = to.as_words().host();
  for_rows(out.rows, out.cols, [&](Size t) { std::copy_n(source.row(t), out.cols, out.row(t)); });
}

void CpuBackend::gather(Tensor from, Tensor rows, Tensor to) {
  const FloatView source = from.as_words().host();
  const IndexView picks = rows.host<std::int32_t>();
  const FloatView out = to.as_words().host();
  for_rows(out.rows, out.cols,
           [&](Size t) { std::copy_n(source.row(picks.data[t]), out.cols, out.row(t)); });
}

void CpuBackend::scale(Tensor x, float factor) {
  const FloatView values = x.host();
  for_rows(x.rows, x.cols,
           [&](Size t) { kernels.scale(values.row(t), factor, nullptr, x.cols, values.row(t)); });
}

void CpuBackend::add_squares(Tensor x, double& sum) {
  const FloatView values = x.host();
  sum += sum_over_rows(x.rows, x.cols, 1, [&](Size begin, Size end, float* part, Arena& /*own*/) {
    for (Size t = begin; t < end; ++t) *part += kernels.dot(values.row(t), values.row(t), x.cols);
  })[0];
}

// Each thread clears the rows that it is likely to work on.
void CpuBackend::clear(std::span<const Tensor> tensors) {
  constexpr Size pieces = 256;
  Size cost = 0;
  for (const Tensor& tensor : tensors) cost += tensor.rows * tensor.cols;
  for_runs(pieces, cost, [&](Size begin, Size end, Arena& /*own*/) {
    for (const Tensor& tensor : tensors) {
      float* const values = tensor.host().data;
      const Size count = tensor.rows * tensor.cols;
      std::fill(values + count * begin / pieces, values + count * end / pieces, 0.0F);
    }
  });
}

void CpuBackend::add(Tensor x, Tensor y, Tensor out) {
  const FloatView a = x.host();
  const FloatView b = y.host();
  const FloatView sum = out.host();
  for_rows(a.rows, a.cols, [&](Size t) {
    const std::array<const float*, 2> terms = {a.row(t), b.row(b.rows > 1 ? t : 0)};
    kernels.combine(terms.data(), std::array{1.0F, 1.0F}.data(), 2, a.cols, sum.row(t));
  });
}

void CpuBackend::bias_backward(Tensor x, Tensor bias) {
  for (Size t = 0; t < x.rows; ++t) {
    kernels.add_scaled(x.host().grad_row(t), 1, x.cols, bias.host().grad);
  }
}

void CpuBackend::swiglu(Tensor gate, Tensor up, float limit, Tensor out) {
  for_rows(gate.rows, 4 * gate.cols, [&](Size t) {
    kernels.swiglu(gate.host().row(t), up.host().row(t), swiglu_limit(limit), gate.cols,
                   out.host().row(t));
  });
}

void CpuBackend::swiglu_backward(Tensor gate, Tensor up, float limit) {
  const FloatView gates = gate.host();
  const FloatView ups = up.host();
  for_rows(gate.rows, 4 * gate.cols, [&](Size t) {
    kernels.swiglu_backward(gates.row(t), ups.row(t), swiglu_limit(limit), gate.cols,
                            gates.grad_row(t), ups.grad_row(t));
  });
}

}  // namespace kogia
