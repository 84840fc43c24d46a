#include <cmath>

#include "backend/cuda/matmul/products.h"

namespace kogia {

void CudaBackend::copy(Tensor from, Tensor to) { gather(from, {}, to); }

void CudaBackend::gather(Tensor from, Tensor rows, Tensor to) {
  launch(cuda::Kernel::copy, cuda::cells(to.rows, to.cols),
         cuda::CopyJob{cuda::view(from.as_words()), cuda::view(to.as_words()),
                       cuda::view<std::int32_t>(rows).data});
}

// A sublayer's last product adds its own result to the residual.
void CudaBackend::add(Tensor x, Tensor y, Tensor out) {
  FloatView term = weights_.vector(y);
  const bool may_ride =
      out.data == x.data && x.data != y.data && same_shape(x, y) && y.location == Location::device;
  if (may_ride && cuda::write_in_gemv(*this, {cuda::view(x), term, {}, {}})) return;
  if (y.rows == 1) term.stride = 0;
  launch(cuda::Kernel::add, cuda::cells(x.rows, x.cols), cuda::AddJob{in_place(x, out), term});
}

void CudaBackend::swiglu(Tensor gate, Tensor up, float limit, Tensor out) {
  launch(cuda::Kernel::swiglu, cuda::cells(gate.rows, gate.cols),
         cuda::SwigluJob{in_place(gate, out), cuda::view(up), limit > 0 ? limit : INFINITY});
}

}  // namespace kogia
