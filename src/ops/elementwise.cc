#include "ops/elementwise.h"

namespace kogia {

Tensor gather(Pass& pass, Tensor x, IndexView rows) {
  const Tensor out = pass.tensor(rows.rows, x.cols, x.format);
  pass.backend().gather(x, pass.backend().table(Tensor::of(rows)), out);
  return out;
}

Tensor keep_rows(Pass& pass, Tensor x, IndexView rows) {
  const Tensor out = gather(pass, x, rows);
  pass.record([&pass, x, rows, out](Backward&) {
    for (Size first = 0, end = 0; first < rows.rows; first = end) {
      while (end < rows.rows && rows.data[end] - rows.data[first] == end - first) ++end;
      accumulate(pass, out.row_range(first, end - first).gradient(),
                 x.row_range(rows.data[first], end - first).gradient());
    }
  });
  return out;
}

Tensor scale(Pass& pass, Tensor x, float factor) {
  if (factor == 1) return x;
  pass.backend().scale(x, factor);
  pass.record([=, &pass](Backward&) { pass.backend().scale(x.gradient(), factor); });
  return x;
}

void accumulate(Pass& pass, Tensor from, Tensor to) { pass.backend().add(to, from, to); }

Tensor assign(Pass& pass, Tensor x, Tensor y) {
  check_shapes("assign", y.rows <= x.rows && y.cols <= x.cols);
  const Tensor out = pass.overwrite(x);
  const Tensor used = out.row_range(0, y.rows).first_cols(y.cols);
  if (y.rows > 0) pass.backend().copy(y, used);
  if (out.grad == nullptr) return out;
  // The old values share this gradient, and get none of it.
  pass.record([&pass, out, used, y](Backward& backward) {
    if (y.grad != nullptr) accumulate(pass, used.gradient(), y.gradient());
    backward.clear(std::array{out.gradient()});
  });
  return out;
}

Tensor add(Pass& pass, Tensor x, Tensor y) {
  check_shapes("add", same_shape(x, y));
  const auto timed = pass.backend().timed("add");
  const Tensor out = pass.overwrite(x);
  pass.backend().add(x, y, out);
  pass.record([&pass, out, y](Backward&) { accumulate(pass, out.gradient(), y.gradient()); });
  return out;
}

Tensor add_bias(Pass& pass, Tensor x, Tensor bias) {
  if (bias.empty()) return x;
  check_shapes("add_bias", bias.rows == 1 && bias.cols == x.cols);
  pass.backend().add(x, bias, x);
  if (bias.grad != nullptr)
    pass.record([=](Backward& backward) { backward.bias_backward(x, bias); });
  return x;
}

Tensor swiglu(Pass& pass, Tensor gate, Tensor up, float limit) {
  check_shapes("swiglu", same_shape(gate, up));
  const auto timed = pass.backend().timed("swiglu");
  const Tensor out = pass.overwrite(gate);
  pass.backend().swiglu(gate, up, limit, out);
  pass.record([=](Backward& backward) { backward.swiglu_backward(gate, up, limit); });
  return out;
}

Tensor concat(Pass& pass, Tensor a, Tensor b) {
  check_shapes("concat", a.rows == b.rows);
  const Tensor out = pass.tensor(a.rows, a.cols + b.cols);
  pass.backend().copy(a, out.first_cols(a.cols));
  pass.backend().copy(b, out.last_cols(b.cols));
  pass.record([&pass, a, b, out](Backward&) {
    accumulate(pass, out.first_cols(a.cols).gradient(), a.gradient());
    accumulate(pass, out.last_cols(b.cols).gradient(), b.gradient());
  });
  return out;
}

Tensor repeat_rows(Pass& pass, Tensor x, Size times) {
  const Tensor out = pass.tensor(x.rows, times * x.cols);
  for (Size i = 0; i < times; ++i) pass.backend().copy(x, out.col_range(i * x.cols, x.cols));
  pass.record([&pass, x, out, times](Backward&) {
    for (Size i = 0; i < times; ++i)
      accumulate(pass, out.col_range(i * x.cols, x.cols).gradient(), x.gradient());
  });
  return out.with_cols(x.cols);
}

}  // namespace kogia
