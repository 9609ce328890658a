// Size arithmetic that throws instead of overflowing.
#pragma once

#include <cstdint>

#include "base/error.h"

namespace luci {

inline int64_t checked_add(int64_t a, int64_t b) {
  int64_t sum;
  require(!__builtin_add_overflow(a, b, &sum), "sizes that fit in 64 bits");
  return sum;
}

template <class... Rest>
int64_t checked_mul(int64_t a, int64_t b, Rest... rest) {
  int64_t product;
  require(!__builtin_mul_overflow(a, b, &product), "sizes that fit in 64 bits");
  if constexpr (sizeof...(rest) > 0) return checked_mul(product, rest...);
  return product;
}

// For a >= 0 and b > 0.
constexpr int64_t ceil_div(int64_t a, int64_t b) { return a / b + (a % b != 0); }
constexpr int64_t round_up(int64_t a, int64_t b) { return ceil_div(a, b) * b; }

}  // namespace luci
