// What the scalar path's tiles take from the baseline of x86-64, which the compiler does not find
// by itself. dot_portable.h says what each operation does.
#pragma once

#include <emmintrin.h>

#include "simd/dot_portable.h"

namespace luci::scalar::dot {

using M = __m128i;

inline constexpr int kTallest[] = {8, 5};

struct Pairs : portable_dot::Pairs {
  LUCI_INLINE static I32 by_lane(I32 sum, I32 x, I32 w) {
    return I32(U32(sum) + U32(_mm_madd_epi16(M(x), M(w))));
  }
  LUCI_INLINE static I32 by_row(I32 sum, I32 x, I32 w) { return by_lane(sum, x, w); }
};

LUCI_INLINE U8 to_bytes(I32 a, I32 b, I32 c, I32 d, I16 zero_point) {
  return U8(_mm_packus_epi16(_mm_adds_epi16(_mm_packs_epi32(M(a), M(b)), M(zero_point)),
                             _mm_adds_epi16(_mm_packs_epi32(M(c), M(d)), M(zero_point))));
}

LUCI_INLINE void store_zipped(std::byte* target, U16 a, U16 b) {
  simd::store(target, _mm_unpacklo_epi16(M(a), M(b)));
  simd::store(target + kVectorBytes, _mm_unpackhi_epi16(M(a), M(b)));
}

LUCI_INLINE void store_zipped(std::byte* target, U8 a, U8 b) {
  simd::store(target, _mm_unpacklo_epi8(M(a), M(b)));
  simd::store(target + kVectorBytes, _mm_unpackhi_epi8(M(a), M(b)));
}

LUCI_INLINE void store_zipped(std::byte* target, U8 a, U8 b, U8 c, U8 d) {
  store_zipped(target, U16(_mm_unpacklo_epi8(M(a), M(b))), U16(_mm_unpacklo_epi8(M(c), M(d))));
  store_zipped(target + 2 * kVectorBytes, U16(_mm_unpackhi_epi8(M(a), M(b))),
               U16(_mm_unpackhi_epi8(M(c), M(d))));
}

}  // namespace luci::scalar::dot
