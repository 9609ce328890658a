// The reference kernels' fixed-point logarithm and inverse square root.
// Baseline code only: microkernels must not include it (see simd/simd.h).
#pragma once

#include <bit>
#include <cstdint>

#include "base/fixed_point_math.h"

namespace luci {

// ln(a / 2^19) in Q5, for a >= 2^19.
constexpr int32_t fixed_logarithm(uint64_t a) {
  constexpr int32_t kLn2 = 1488522236, kRootHalf = 1518500250, kCentre = 1805811301;  // 2^-1/4.
  const int bits = std::bit_width(a);
  const int excess = std::max(bits - 31, 0);  // The reference's 32 bits would wrap.
  const auto word = static_cast<int32_t>(a >> excess);

  // a = r / kCentre * 2^(quarter_octaves / 4), with r within a quarter of an octave of kCentre.
  const int room = std::countl_zero<uint32_t>(word) - 1;
  const int lower_room = std::countl_zero<uint32_t>(high_product(word, kRootHalf)) - 1;
  const int32_t r = saturate<int32_t>(
      std::min(2 * int64_t{high_product(word << room, kRootHalf)}, int64_t{word} << lower_room));
  const int quarter_octaves = 4 * excess + std::max(45 - 4 * room, 47 - 4 * lower_room);

  // A rational function of the distance from kCentre.
  const auto mean = static_cast<int32_t>((int64_t{r} + kCentre + 1) / 2);
  const int32_t q = 2 * (r - kCentre), q2 = high_product(q, q);
  const int32_t above = high_product(q, r) + high_product(high_product(q, q2), 117049297);
  const int32_t below =
      high_product(mean, 1057819769 + q + high_product(q2, 127690142)) + high_product(q, 638450708);
  const int32_t fraction =
      high_product(rounding_shift(above, 6), FixedPointMath<int32_t>::reciprocal(below));
  return saturate<int32_t>(2 * int64_t{high_product(quarter_octaves << 23, kLn2) + fraction});
}

// 1 / sqrt(a) by five Newton steps in Q3. The mantissa is not normalized, and 0 counts as 1.
constexpr Multiplier fixed_inverse_root(uint64_t a) {
  if (a <= 1) return {INT32_MAX, 0};
  // Pairs of bits to drop, which bring a into [2^27, 2^29).
  const int pairs = (static_cast<int>(std::bit_width(a)) - 28) >> 1;
  const auto scaled = static_cast<int32_t>(pairs < 0 ? a << -2 * pairs : a >> 2 * pairs);
  const int32_t half = rounding_shift(scaled >> 1, 1);
  int32_t x = 1 << 28;
  for (int i = 0; i < 5; ++i) {
    const int32_t cube = saturate<int32_t>(int64_t{high_product(high_product(x, x), x)} * 64);
    x = saturate<int32_t>(int64_t{high_product(3 << 27, x) - high_product(half, cube)} * 8);
  }
  x = high_product(x, 1518500250);  // 2^-1/2.
  const int shift = 11 + pairs;
  return shift < 0 ? Multiplier{x << -shift, 0} : Multiplier{x, -shift};
}

}  // namespace luci
