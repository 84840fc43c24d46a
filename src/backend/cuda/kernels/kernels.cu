// The GPU's primitives, and an entry point for each kernel. tests/cuda/emulator has their twins,
// and all else in this folder is compiled for both.

#include <type_traits>

#include "backend/cuda/jobs/jobs.h"

#define KOGIA_DEVICE __device__ __forceinline__
#define KOGIA_UNROLL_ALL _Pragma("unroll")
#define KOGIA_UNROLL_4 _Pragma("unroll 4")
#define KOGIA_UNROLL_NONE _Pragma("unroll 1")

namespace kogia::cuda::kernels {

using Word = std::uint32_t;
using Half = std::uint16_t;

constexpr Word whole_warp = 0xFFFFFFFF;

// The compiler divides it by shifts alone only if it is told the range.
KOGIA_DEVICE int thread_index() {
  const auto index = static_cast<int>(threadIdx.x);
  __builtin_assume(index >= 0 && index < 1024);
  return index;
}
KOGIA_DEVICE int block_index() { return static_cast<int>(blockIdx.x); }
KOGIA_DEVICE int grid_blocks() { return static_cast<int>(gridDim.x); }
KOGIA_DEVICE int block_threads() { return static_cast<int>(blockDim.x); }

KOGIA_DEVICE std::byte* shared_memory() {
  extern __shared__ __align__(16) unsigned char memory[];
  return reinterpret_cast<std::byte*>(memory);
}

// For a pointer that was read from a table. The compiler can then use the quicker loads.
template <class T>
KOGIA_DEVICE T* global(T* pointer) {
  __builtin_assume(__isGlobal(pointer));
  return pointer;
}

KOGIA_DEVICE void sync_block() { __syncthreads(); }
KOGIA_DEVICE void sync_warp() { __syncwarp(); }
// Also tells whether any thread says so.
KOGIA_DEVICE bool sync_block_any(bool own) { return __syncthreads_or(own) != 0; }
KOGIA_DEVICE Word shuffle(Word value, int lane) { return __shfl_sync(whole_warp, value, lane); }
KOGIA_DEVICE Word ballot(bool own) { return __ballot_sync(whole_warp, own); }
KOGIA_DEVICE Word max_word(Word value) { return __reduce_max_sync(whole_warp, value); }
KOGIA_DEVICE int add_atomically(int* to, int value) { return atomicAdd(to, value); }
KOGIA_DEVICE void add_atomically(std::uint64_t* to, std::uint64_t value) {
  atomicAdd(reinterpret_cast<unsigned long long*>(to), value);
}
KOGIA_DEVICE void raise_atomically(Word* to, Word value) { atomicMax(to, value); }
// Orders this thread's reads and writes for the whole GPU.
KOGIA_DEVICE void fence() { __threadfence(); }

// These are for pinned memory that the host uses while kernels run.
KOGIA_DEVICE void fence_for_host() { __threadfence_system(); }
template <class T>
KOGIA_DEVICE void tell_host(T* word, T value) {
  fence_for_host();
  *static_cast<volatile T*>(word) = value;
}
template <class T>
KOGIA_DEVICE T read_from_host(const T* word) {
  return *static_cast<const volatile T*>(word);
}
KOGIA_DEVICE void load_four_from_host(const void* from, Word* words) {
  const uint4 four = __ldcv(static_cast<const uint4*>(from));
  words[0] = four.x;
  words[1] = four.y;
  words[2] = four.z;
  words[3] = four.w;
}

KOGIA_DEVICE Word bits_of(float value) { return __float_as_uint(value); }
KOGIA_DEVICE float float_of(Word bits) { return __uint_as_float(bits); }
KOGIA_DEVICE Word shift_pair(Word low, Word high, int by) { return __funnelshift_r(low, high, by); }
// Within two units in the last place, and 0 for a divisor past 2¹²⁶. It calls no slow path.
KOGIA_DEVICE float divide_quickly(float a, float b) { return __fdividef(a, b); }
KOGIA_DEVICE int count_bits(Word word) { return __popc(word); }
// Byte i is the one among `low` and `high` that the low three bits of nibble i name.
KOGIA_DEVICE Word pick_bytes(Word low, Word high, Word nibbles) {
  return __byte_perm(low, high, nibbles);
}

// Of πx. Unlike sincosf, it has no slow path in local memory.
KOGIA_DEVICE void sin_cos_pi(float x, float* sin, float* cos) { sincospif(x, sin, cos); }

// Within two units in the last place. It is exact at 0, and results below 2⁻¹²⁶ are 0.
KOGIA_DEVICE float power_of_two(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

// 2²³ + one of the word's bytes, which is quicker to make than by converting an integer.
KOGIA_DEVICE float biased_byte(Word word, int byte) {
  return __uint_as_float(__byte_perm(word, 0x4B000000, 0x7440 + byte));
}

KOGIA_DEVICE void load_four(const void* from, Word* words) {
  const uint4 four = *static_cast<const uint4*>(from);
  words[0] = four.x;
  words[1] = four.y;
  words[2] = four.z;
  words[3] = four.w;
}

// For what is read once, so that it leaves the caches first.
KOGIA_DEVICE void stream_four(const void* from, Word* words) {
  const uint4 four = __ldcs(static_cast<const uint4*>(from));
  words[0] = four.x;
  words[1] = four.y;
  words[2] = four.z;
  words[3] = four.w;
}

KOGIA_DEVICE void load_two(const void* from, Word* words) {
  const uint2 two = *static_cast<const uint2*>(from);
  words[0] = two.x;
  words[1] = two.y;
}

KOGIA_DEVICE void store_four(const Word* words, void* to) {
  *static_cast<uint4*>(to) = make_uint4(words[0], words[1], words[2], words[3]);
}

KOGIA_DEVICE float from_f16(Word bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(static_cast<Half>(bits)));
  return value;
}

// In PTX the high half comes first.
KOGIA_DEVICE Word pack_f16(float low, float high) {
  Word pair;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

KOGIA_DEVICE Word pack_bf16(float low, float high) {
  Word pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

// These two keep subnormals.
KOGIA_DEVICE Word fma_f16(Word a, Word b, Word c) {
  Word pair;
  asm("fma.rn.f16x2 %0, %1, %2, %3;" : "=r"(pair) : "r"(a), "r"(b), "r"(c));
  return pair;
}

KOGIA_DEVICE Word multiply_f16(Word a, Word b) {
  Word pair;
  asm("mul.rn.f16x2 %0, %1, %2;" : "=r"(pair) : "r"(a), "r"(b));
  return pair;
}

// A warp's sums[16, 8] += a[16, 16] · b[8, 16]ᵀ. With g = lane / 4 and t = 2 (lane % 4), a lane
// holds pairs from a[g, t], a[g + 8, t], a[g, t + 8] and a[g + 8, t + 8], from b[g, t] and
// b[g, t + 8], and from sums[g, t] and sums[g + 8, t].
KOGIA_DEVICE void mma(float* sums, const Word* a, const Word* b) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}

KOGIA_DEVICE void mma_bf16(float* sums, const Word* a, const Word* b) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}

// The same for int8, over 32 columns: a word holds four, from t = 4 (lane % 4) or t + 16.
KOGIA_DEVICE void mma(int* sums, const Word* a, const Word* b) {
  asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}

KOGIA_DEVICE Word shared_address(const void* data) {
  return static_cast<Word>(__cvta_generic_to_shared(data));
}

// The compiler splits some of store_four()'s stores into words, which then meet in the same banks.
KOGIA_DEVICE void store_four_shared(const Word* words, void* to) {
  asm volatile("st.shared.v4.b32 [%0], {%1, %2, %3, %4};" ::"r"(shared_address(to)), "r"(words[0]),
               "r"(words[1]), "r"(words[2]), "r"(words[3])
               : "memory");
}

// To shared memory, 16 aligned bytes. They arrive by wait_for_copies(), for this thread alone.
KOGIA_DEVICE void copy_async(void* to, const void* from) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared_address(to)), "l"(from)
               : "memory");
}

// Ends a group of copies.
KOGIA_DEVICE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// For all groups but the newest ones.
template <int newest>
KOGIA_DEVICE void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(newest) : "memory");
}

// Lanes 8i to 8i + 7 name the rows of an 8 × 8 matrix in shared memory, and each lane's word i is
// then the pair from [g, t] of it, or of its transpose.
KOGIA_DEVICE void load_four_matrices(const Half* row, Word* words) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "r"(shared_address(row))
               : "memory");
}

KOGIA_DEVICE void load_four_transposed(const Half* row, Word* words) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "r"(shared_address(row))
               : "memory");
}

}  // namespace kogia::cuda::kernels

#include "backend/cuda/kernels/all.h"

namespace kogia::cuda::kernels {

#define KOGIA_ENTRY(name, Job, threads, blocks, function)       \
  extern "C" __global__ void __launch_bounds__(threads, blocks) \
      kogia_##name(const __grid_constant__ Job job) {           \
    function(job);                                              \
  }
KOGIA_KERNELS(KOGIA_ENTRY)

}  // namespace kogia::cuda::kernels
