// AVX2 with FMA. portable.h says what each operation does.
#pragma once

#include <immintrin.h>

#define LUCI_ISA avx2
#define LUCI_VECTOR_BYTES 32
#include "simd/portable.h"

namespace luci::avx2 {

inline constexpr Isa kIsa = Isa::kAvx2;

namespace simd {

using M = __m256i;

LUCI_INLINE U8 load_blocks(const uint8_t* source, int64_t stride) {
  return U8(_mm256_set_m128i(load<__m128i>(source + stride), load<__m128i>(source)));
}

inline constexpr bool kFusedMultiplyAdd = true;
LUCI_INLINE F32 multiply_add(F32 a, F32 b, F32 c) { return _mm256_fmadd_ps(a, b, c); }

// GCC turns the portable form into a compare and a blend.
using portable::clamp, portable::max, portable::min;
LUCI_INLINE F32 min(F32 a, F32 b) { return _mm256_min_ps(a, b); }
LUCI_INLINE F32 max(F32 a, F32 b) { return _mm256_max_ps(a, b); }
LUCI_INLINE F32 clamp(F32 value, F32 lowest, F32 highest) {
  return min(highest, max(lowest, value));
}

LUCI_INLINE I32 widen(const int8_t* source) {
  return I32(_mm256_cvtepi8_epi32(_mm_loadu_si64(source)));
}
LUCI_INLINE I32 widen(const uint8_t* source) {
  return I32(_mm256_cvtepu8_epi32(_mm_loadu_si64(source)));
}
LUCI_INLINE I32 widen(const int16_t* source) {
  return I32(_mm256_cvtepi16_epi32(load<__m128i>(source)));
}

template <class T>
LUCI_INLINE U8 narrow8(I32 a, I32 b, I32 c, I32 d) {
  const M ab = _mm256_packs_epi32(M(a), M(b)), cd = _mm256_packs_epi32(M(c), M(d));
  const M bytes = T(-1) < 0 ? _mm256_packs_epi16(ab, cd) : _mm256_packus_epi16(ab, cd);
  return U8(_mm256_permutevar8x32_epi32(bytes, M(I32{0, 4, 1, 5, 2, 6, 3, 7})));
}

LUCI_INLINE I16 narrow16(I32 a, I32 b) {
  return I16(_mm256_permute4x64_epi64(_mm256_packs_epi32(M(a), M(b)), 0xd8));
}

LUCI_INLINE I32 high_product(I32 a, I32 b) {
  const M even = M(I64(_mm256_mul_epi32(M(a), M(b))) + (1 << 30));
  const M odd =
      M(I64(_mm256_mul_epi32(_mm256_shuffle_epi32(M(a), 0xf5), _mm256_shuffle_epi32(M(b), 0xf5))) +
        (1 << 30));
  return I32(_mm256_blend_epi32(_mm256_srli_epi64(even, 31), _mm256_add_epi64(odd, odd), 0xaa));
}

LUCI_INLINE I32 dot16(I32 sum, I16 a, I16 b) {
  return I32(_mm256_add_epi32(M(sum), _mm256_madd_epi16(M(a), M(b))));
}

}  // namespace simd
}  // namespace luci::avx2
