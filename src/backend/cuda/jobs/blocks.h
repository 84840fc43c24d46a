#pragma once

namespace kogia::cuda {

constexpr int warp_lanes = 32;
constexpr int block_warps = 8;  // in the kernels that use tensor cores
constexpr int full_block = block_warps * warp_lanes;
constexpr int most_threads = 512;

constexpr int least_shared_bytes = 99 << 10;  // that a block may have, on any supported GPU
// Of shared memory, for a sum or a maximum over a block: a word for each warp.
constexpr int reduction_bytes = 4 * most_threads / warp_lanes;

}  // namespace kogia::cuda
