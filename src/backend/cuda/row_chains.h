#pragma once

// How row ops come to share a launch. Each primitive is a chain of one stage.

#include "backend/cuda/cuda_backend.h"

namespace kogia::cuda {

inline FloatRows float_rows(FloatView x) { return {x.data, x.stride}; }

// These have no stage yet.
RowChain chain_from(Tensor x);
RowChain chain_between(Tensor x, Tensor out);
// Of the last columns of x.
RopeStage rope_stage(Tensor x, const RopeTable& table);

// If the newest launch is of row ops, and none of its other chains is in the way, the stage extends
// the chain that has its rows, or else runs beside the others. Otherwise it starts a launch.
void queue_chain(CudaBackend& gpu, const RowChain& chain);

// A table is made when it is first wanted, which may be amid row ops. It then goes before them.
void queue_rope_table(CudaBackend& gpu, const RopeTableJob& job);

// Unlike the result of put(), no later tensor of the same launch can lie in its place.
template <class T>
const T* step_table(CudaBackend& gpu, std::span<T> values) {
  const auto words = static_cast<Size>(values.size_bytes() / 4);
  const IndexView all{reinterpret_cast<std::int32_t*>(values.data()), 1, words, words};
  return reinterpret_cast<const T*>(gpu.table(Tensor::of(all)).data);
}

}  // namespace kogia::cuda
