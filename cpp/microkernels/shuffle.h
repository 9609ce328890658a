// Vectors of any element type and width, and their constant permutations.
#pragma once

#include <utility>

#include "simd/simd.h"

namespace luci::LUCI_ISA {

template <class T, int kBytes>
struct VectorOf {
  typedef T Type __attribute__((vector_size(kBytes)));
};

template <class T, int kBytes = kVectorBytes>
using Vector = typename VectorOf<T, kBytes>::Type;

template <auto kSource, class V, int... kLane>
LUCI_INLINE V shuffle(V a, V b, std::integer_sequence<int, kLane...>) {
#if defined(__clang__)
  return __builtin_shufflevector(a, b, kSource(kLane)...);
#else
  return __builtin_shuffle(a, b, decltype(a < b){kSource(kLane)...});
#endif
}

// Lane i of the result is lane kSource(i) of `a` followed by `b`.
template <auto kSource, class V>
LUCI_INLINE V shuffle(V a, V b) {
  return shuffle<kSource>(a, b, std::make_integer_sequence<int, sizeof a / sizeof a[0]>());
}

}  // namespace luci::LUCI_ISA
