// The primitives that plain.cc describes, with AVX2, FMA and F16C.

#ifdef __x86_64__
#include <immintrin.h>

#include "kernels/prelude.h"

KOGIA_BEGIN_TARGET("avx2,fma,f16c")

namespace kogia::avx2 {
namespace {

constexpr std::string_view name = "avx2";
constexpr int lanes = 8;
constexpr int float_tile = 3;
constexpr int int8_tile = 2;
constexpr int product_rows = 6;
constexpr int product_vectors = 2;

#include "kernels/generic/vector.h"

KOGIA_INLINE __m256i raw(Ints v) { return cast<__m256i>(v); }

KOGIA_INLINE Floats fma(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }

KOGIA_INLINE Four sum_lanes(Floats a, Floats b, Floats c, Floats d) {
  const Floats ab = _mm256_unpacklo_ps(a, b) + _mm256_unpackhi_ps(a, b);
  const Floats cd = _mm256_unpacklo_ps(c, d) + _mm256_unpackhi_ps(c, d);
  const Floats all = _mm256_shuffle_ps(ab, cd, 0x44) + _mm256_shuffle_ps(ab, cd, 0xEE);
  return _mm256_castps256_ps128(all) + _mm256_extractf128_ps(all, 1);
}

KOGIA_INLINE Floats load_f16(const std::byte* data) { return _mm256_cvtph_ps(load<__m128i>(data)); }

KOGIA_INLINE void store_f16(std::byte* data, Floats values) {
  store(data, _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
}

KOGIA_INLINE Floats load_bf16(const std::byte* data) {
  return cast<Floats>(_mm256_slli_epi32(_mm256_cvtepu16_epi32(load<__m128i>(data)), 16));
}

KOGIA_INLINE Ints load_bytes(const std::byte* data) {
  return cast<Ints>(_mm256_cvtepu8_epi32(_mm_cvtsi64_si128(load<std::int64_t>(data))));
}

KOGIA_INLINE void load_blocks(const std::byte* data, Size stride, Ints* out) {
  __m256i v[4];
  KOGIA_UNROLL
  for (int i = 0; i < 4; ++i) {
    v[i] =
        _mm256_set_m128i(load<__m128i>(data + (i + 4) * stride), load<__m128i>(data + i * stride));
  }
  const __m256i low[2] = {_mm256_unpacklo_epi32(v[0], v[1]), _mm256_unpacklo_epi32(v[2], v[3])};
  const __m256i high[2] = {_mm256_unpackhi_epi32(v[0], v[1]), _mm256_unpackhi_epi32(v[2], v[3])};
  out[0] = cast<Ints>(_mm256_unpacklo_epi64(low[0], low[1]));
  out[1] = cast<Ints>(_mm256_unpackhi_epi64(low[0], low[1]));
  out[2] = cast<Ints>(_mm256_unpacklo_epi64(high[0], high[1]));
  out[3] = cast<Ints>(_mm256_unpackhi_epi64(high[0], high[1]));
}

KOGIA_INLINE Ints lookup(Ints table, Ints indices) {
  return cast<Ints>(_mm256_shuffle_epi8(raw(table), raw(indices)));
}

// Running sums are 16 bits wide and may wrap on the way, which halves the multiplications.
KOGIA_INLINE Ints add_dots(Ints sum, Ints codes, Ints activations) {
  Ints result =
      cast<Ints>(_mm256_add_epi16(raw(sum), _mm256_maddubs_epi16(raw(codes), raw(activations))));
  asm("" : "+x"(result));  // or the compiler regroups the chain of additions, and spills
  return result;
}
KOGIA_INLINE Ints multiply_dots(Ints sum, int factor) {
  return cast<Ints>(_mm256_mullo_epi16(raw(sum), _mm256_set1_epi16(static_cast<short>(factor))));
}
KOGIA_INLINE Floats finish_dots(Ints sum) {
  return _mm256_cvtepi32_ps(_mm256_madd_epi16(raw(sum), _mm256_set1_epi16(1)));
}

#include "kernels/generic/all.h"

}  // namespace

constinit const Kernels kernels = table;

}  // namespace kogia::avx2

KOGIA_END_TARGET
#endif
