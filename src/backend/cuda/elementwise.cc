#include "backend/cuda/matmul/products.h"

namespace kogia {
namespace {

void run_add(CudaBackend& gpu, const cuda::AddJob& job) {
  gpu.launch(cuda::Kernel::add, cuda::octets(job.out), job);
}

}  // namespace

void CudaBackend::copy(Tensor from, Tensor to) { gather(from, {}, to); }

void CudaBackend::gather(Tensor from, Tensor rows, Tensor to) {
  if (from.as_words().format != Format::f32 || to.as_words().format != Format::f32) {
    return run_add(
        *this,
        {cuda::activations(from), {}, cuda::activations(to), cuda::view<std::int32_t>(rows).data});
  }
  launch(cuda::Kernel::copy, cuda::cells(to.rows, to.cols),
         cuda::CopyJob{cuda::view(from.as_words()), cuda::view(to.as_words()),
                       cuda::view<std::int32_t>(rows).data});
}

// A sublayer's last product adds its own result to the residual.
void CudaBackend::add(Tensor x, Tensor y, Tensor out) {
  cuda::Activations term = cuda::activations(weights_.on_gpu(y));
  const bool may_join = out.data == x.data && x.data != y.data && same_shape(x, y) &&
                        y.location == Location::device && x.format == Format::f32;
  if (may_join && cuda::write_in_gemv(*this, {cuda::view(x).data, cuda::view(x), term, {}, {}}))
    return;
  if (y.rows == 1) term.stride = 0;
  run_add(*this, {cuda::activations(x), term, cuda::activations(out)});
}

void CudaBackend::scale(Tensor x, float factor) {
  run_add(*this, {cuda::activations(x), {}, cuda::activations(x), nullptr, factor});
}

void CudaBackend::swiglu(Tensor gate, Tensor up, float limit, Tensor out) {
  const cuda::SwigluJob job{cuda::activations(gate), cuda::activations(up), cuda::activations(out),
                            swiglu_limit(limit)};
  launch(cuda::Kernel::swiglu, cuda::octets(job.out), job);
}

}  // namespace kogia
