// The twins of the primitives in src/backend/cuda/kernels/kernels.cu, by PTX's definitions, and the
// kernels' own source on top of them. A meeting's site is the line of its call.

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cmath>
#include <cstring>
#include <numbers>
#include <vector>

#include "backend/cuda/jobs/jobs.h"
#include "machine.h"
#include "tensor/numbers.h"

#define KOGIA_DEVICE inline
#define KOGIA_UNROLL_ALL
#define KOGIA_UNROLL_4
#define KOGIA_UNROLL_NONE

namespace kogia::cuda::kernels {

using emulator::fault;
using emulator::meet_warp;
using emulator::Offer;
using emulator::own_offer;
using emulator::running;

using Word = std::uint32_t;
using Half = std::uint16_t;

inline int thread_index() { return running.thread; }
inline int block_index() { return running.block; }
inline int grid_blocks() { return running.blocks; }
inline int block_threads() { return running.threads; }
inline std::byte* shared_memory() { return running.shared; }

inline bool is_shared(const void* data, std::size_t bytes) {
  return data >= running.shared &&
         static_cast<const std::byte*>(data) + bytes <= running.shared + running.shared_bytes;
}

template <class T>
T* global(T* pointer) {
  if (!emulator::is_on_device(pointer)) fault("a kernel follows a pointer out of the GPU's memory");
  return pointer;
}

inline void sync_block(int site = __builtin_LINE()) { emulator::meet_block(site); }
inline void sync_warp(int site = __builtin_LINE()) { meet_warp(site); }

inline Word shuffle(Word value, int lane, int site = __builtin_LINE()) {
  own_offer().word = value;
  return meet_warp(site)[lane % warp_lanes].word;
}

inline bool sync_block_any(bool own, int site = __builtin_LINE()) {
  static bool any = false;
  sync_block(site);
  any = false;
  sync_block(site);
  any |= own;
  sync_block(site);
  return any;
}

inline Word ballot(bool own, int site = __builtin_LINE()) {
  own_offer().word = own ? 1 : 0;
  const Offer* const offers = meet_warp(site);
  Word bits = 0;
  for (int lane = 0; lane < warp_lanes; ++lane) bits |= offers[lane].word << lane;
  return bits;
}

inline Word max_word(Word value, int site = __builtin_LINE()) {
  own_offer().word = value;
  const Offer* const offers = meet_warp(site);
  for (int lane = 0; lane < warp_lanes; ++lane) value = std::max(value, offers[lane].word);
  return value;
}

inline int add_atomically(int* to, int value) { return (*to += value) - value; }
inline void add_atomically(std::uint64_t* to, std::uint64_t value) { *global(to) += value; }
inline void raise_atomically(Word* to, Word value) { *to = std::max(*to, value); }
inline void fence() {}
inline void fence_for_host() {}
template <class T>
void tell_host(T* word, T value) {
  std::atomic_ref(*global(word)).store(value, std::memory_order_release);
}
template <class T>
T read_from_host(const T* word) {
  return std::atomic_ref(*const_cast<T*>(global(word))).load(std::memory_order_acquire);
}

inline Word bits_of(float value) { return std::bit_cast<Word>(value); }
inline float float_of(Word bits) { return std::bit_cast<float>(bits); }
inline Word shift_pair(Word low, Word high, int by) {
  return static_cast<Word>((std::uint64_t{high} << 32 | low) >> (by & 31));
}
inline float divide_quickly(float a, float b) { return a * (std::abs(b) > 0x1p126F ? 0 : 1 / b); }
inline int count_bits(Word word) { return std::popcount(word); }
inline Word pick_bytes(Word low, Word high, Word nibbles) {
  const std::uint64_t both = std::uint64_t{high} << 32 | low;
  Word picked = 0;
  for (int i = 0; i < 4; ++i) picked |= (both >> 8 * (nibbles >> 4 * i & 7) & 0xFF) << 8 * i;
  return picked;
}
inline void sin_cos_pi(float x, float* sin, float* cos) {
  *sin = static_cast<float>(std::sin(std::numbers::pi * x));
  *cos = static_cast<float>(std::cos(std::numbers::pi * x));
}
inline float power_of_two(float x) { return x < -126 ? 0 : std::exp2(x); }
inline float biased_byte(Word word, int byte) {
  return float_of(0x4B000000 | (word >> 8 * byte & 0xFF));
}

inline void check_vector(const void* data, std::size_t bytes = 16) {
  if (reinterpret_cast<std::uintptr_t>(data) % bytes != 0) fault("a vector access is misaligned");
  if (!is_shared(data, bytes)) global(data);
}
inline void load_four(const void* from, Word* words) {
  check_vector(from);
  std::memcpy(words, from, 16);
}
inline void stream_four(const void* from, Word* words) { load_four(global(from), words); }
inline void load_four_from_host(const void* from, Word* words) { stream_four(from, words); }
inline void load_two(const void* from, Word* words) {
  check_vector(from, 8);
  std::memcpy(words, from, 8);
}
inline void store_four(const Word* words, void* to) {
  check_vector(to);
  std::memcpy(to, words, 16);
}
inline void store_four_shared(const Word* words, void* to) {
  if (!is_shared(to, 16)) fault("a store leaves shared memory");
  store_four(words, to);
}

// A copy spoils its place at once, and arrives as late as it may. A null place ends a group.
struct AsyncCopy {
  void* to;
  Word words[4];
};
std::array<std::vector<AsyncCopy>, most_threads> async_copies;

inline void copy_async(void* to, const void* from) {
  if (!is_shared(to, 16)) fault("cp.async leaves shared memory");
  check_vector(to);
  load_four(global(from), async_copies[running.thread].emplace_back(AsyncCopy{to, {}}).words);
  std::memset(to, 0xFF, 16);
}
inline void commit_copies() { async_copies[running.thread].emplace_back(); }
template <int newest>
void wait_for_copies() {
  std::vector<AsyncCopy>& copies = async_copies[running.thread];
  auto next = copies.begin();
  for (auto groups = std::ranges::count(copies, nullptr, &AsyncCopy::to); groups > newest; ++next) {
    if (next->to == nullptr) --groups;
    if (next->to != nullptr) store_four(next->words, next->to);
  }
  copies.erase(copies.begin(), next);
}

const std::vector<float> f16_values = [] {
  std::vector<float> values(1 << 16);
  for (Word bits = 0; bits < values.size(); ++bits) values[bits] = decode_f16(bits);
  return values;
}();
inline float from_f16(Word bits) { return f16_values[bits & 0xFFFF]; }
inline Word pack_f16(float low, float high) {
  return encode_f16(low) | Word{encode_f16(high)} << 16;
}
inline Word pack_bf16(float low, float high) {
  return encode_bf16(low) | Word{encode_bf16(high)} << 16;
}
inline Word fma_f16(Word a, Word b, Word c) {
  return pack_f16(from_f16(a) * from_f16(b) + from_f16(c),
                  from_f16(a >> 16) * from_f16(b >> 16) + from_f16(c >> 16));
}
inline Word multiply_f16(Word a, Word b) {
  return pack_f16(from_f16(a) * from_f16(b), from_f16(a >> 16) * from_f16(b >> 16));
}

// A lane offers a's eight values and b's four.
template <class Decode>
void mma_of(float* sums, const Word* a, const Word* b, int site, const Decode& decode) {
  float* const own = own_offer().values;
  for (int i = 0; i < 12; ++i) own[i] = decode((i < 8 ? a[i / 2] : b[i / 2 - 4]) >> i % 2 * 16);
  const Offer* const offers = meet_warp(site);
  const int lane = running.thread % warp_lanes;
  for (int i = 0; i < 4; ++i) {
    float sum = sums[i];
    for (int t = 0; t < 4; ++t) {
      const float* const left = offers[lane / 4 * 4 + t].values + i / 2 * 2;
      const float* const right = offers[(lane % 4 * 2 + i % 2) * 4 + t].values + 8;
      sum += (left[0] * right[0] + left[1] * right[1]) + (left[4] * right[2] + left[5] * right[3]);
    }
    sums[i] = sum;
  }
}
inline void mma(float* sums, const Word* a, const Word* b, int site = __builtin_LINE()) {
  mma_of(sums, a, b, site, [](Word bits) { return from_f16(bits); });
}
inline void mma_bf16(float* sums, const Word* a, const Word* b, int site = __builtin_LINE()) {
  mma_of(sums, a, b, site, [](Word bits) { return float_of(bits << 16); });
}

// A lane offers a's 16 values and b's eight.
inline void mma(int* sums, const Word* a, const Word* b, int site = __builtin_LINE()) {
  std::memcpy(own_offer().codes, a, 16);
  std::memcpy(own_offer().codes + 16, b, 8);
  const Offer* const offers = meet_warp(site);
  const int lane = running.thread % warp_lanes;
  for (int i = 0; i < 4; ++i) {
    for (int t = 0; t < 4; ++t) {
      const std::int8_t* const left = offers[lane / 4 * 4 + t].codes + i / 2 * 4;
      const std::int8_t* const right = offers[(lane % 4 * 2 + i % 2) * 4 + t].codes + 16;
      for (int k = 0; k < 4; ++k) sums[i] += left[k] * right[k] + left[8 + k] * right[4 + k];
    }
  }
}

// The row is read before the lanes meet, since the instruction is no barrier for memory.
inline void load_matrices(const Half* row, bool transposed, Word* words, int site) {
  if (!is_shared(row, 16)) fault("ldmatrix leaves shared memory");
  check_vector(row);
  std::memcpy(own_offer().halves, row, 16);
  const Offer* const offers = meet_warp(site);
  const int g = running.thread % warp_lanes / 4;
  const int t = running.thread % 4 * 2;
  for (int i = 0; i < 4; ++i) {
    const Offer* const rows = offers + 8 * i;
    words[i] = transposed ? rows[t].halves[g] | Word{rows[t + 1].halves[g]} << 16
                          : rows[g].halves[t] | Word{rows[g].halves[t + 1]} << 16;
  }
}
inline void load_four_matrices(const Half* row, Word* words, int site = __builtin_LINE()) {
  load_matrices(row, false, words, site);
}
inline void load_four_transposed(const Half* row, Word* words, int site = __builtin_LINE()) {
  load_matrices(row, true, words, site);
}

}  // namespace kogia::cuda::kernels

#include "backend/cuda/kernels/all.h"

namespace kogia::cuda::kernels {

#define KOGIA_ENTRY(name, Job, threads, blocks, function)               \
  CUfunc_st{"kogia_" #name, sizeof(Job), threads, [](const void* job) { \
              function(*static_cast<const Job*>(job));                  \
              async_copies[running.thread].clear();                     \
            }},
std::array entries = {KOGIA_KERNELS(KOGIA_ENTRY)};

}  // namespace kogia::cuda::kernels

std::span<CUfunc_st> kogia::emulator::kernel_table() { return cuda::kernels::entries; }
