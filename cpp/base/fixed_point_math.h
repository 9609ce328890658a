// The reference kernels' fixed-point exponential, reciprocal, logistic and tanh, on words of 16 or
// 32 bits. Qi has i integer bits; docs/numerics/sequence.md defines E, N and V.
// Baseline code only: microkernels must not include it (see simd/simd.h).
#pragma once

#include <cstdint>
#include <limits>

#include "base/fixed_point.h"

namespace luci {

template <class Word>
class FixedPointMath {
 public:
  // E: exp(a) in Q0, for a <= 0 with `integer_bits` from 0 to 12.
  static constexpr Word exp(Word a, int integer_bits) {
    if (a == 0) return kOne;
    const int fraction_bits = kBits - integer_bits;
    const int64_t quarter = int64_t{1} << (fraction_bits - 2);
    const int64_t near_zero = (a & (quarter - 1)) - quarter;
    const int64_t rest = near_zero - a;

    // A Taylor series around -1/8.
    const Word x = saturate<Word>((near_zero << integer_bits) + (1 << (kBits - 3)));
    const Word x2 = times(x, x), x3 = times(x2, x), x4 = times(x2, x2);
    const Word tail = times(rounding_shift(x4, 2) + x3, constant(1.0 / 3));
    const Word series = x + rounding_shift<Word>(tail + x2, 1);
    constexpr Word kCentre = constant(0.8824969025845955);
    Word result = saturate<Word>(int64_t{kCentre} + times(kCentre, series));

    // exp(-2^k) for k = -2 ... 4.
    constexpr Word kFactors[] = {constant(0.7788007830714049),   constant(0.6065306597126334),
                                 constant(0.36787944117144233),  constant(0.1353352832366127),
                                 constant(0.01831563888873418),  constant(3.3546262790251185e-4),
                                 constant(1.1253517471925912e-7)};
    for (int i = 0; i < 7; ++i) {
      if (rest & (quarter << i)) result = times(result, kFactors[i]);
    }
    return a < -128 * quarter ? 0 : result;
  }

  // V: 1 / (1 + a) in Q0, for a >= 0 in Q0.
  static constexpr Word reciprocal(Word a) { return saturate<Word>(2 * twice_reciprocal(a)); }

  // Both give Q0.
  static constexpr Word logistic(Word a, int integer_bits) {
    if (a == 0) return 1 << (kBits - 1);
    const Word of_magnitude = reciprocal(exp(a < 0 ? a : -a, integer_bits));
    return a > 0 ? of_magnitude : kOne - of_magnitude;
  }

  static constexpr Word tanh(Word a, int integer_bits) {
    if (a == 0) return 0;
    const Word power = exp(a < 0 ? a : -a, integer_bits + 1);
    const Word of_magnitude = saturate<Word>(4 * (twice_reciprocal(power) - kOneInQ2));
    return a > 0 ? of_magnitude : -of_magnitude;
  }

 private:
  static constexpr int kBits = std::numeric_limits<Word>::digits;
  static constexpr Word kOne = std::numeric_limits<Word>::max();
  static constexpr Word kOneInQ2 = 1 << (kBits - 2);

  // A 16-bit constant is rounded from the 32-bit one.
  static constexpr Word constant(double value) {
    const auto wide = static_cast<int32_t>(value * 0x1p31 + (value < 0 ? -0.5 : 0.5));
    return rounding_shift(wide, 31 - kBits);
  }

  // H. No caller passes the lowest word twice.
  static constexpr Word times(Word a, Word b) {
    return (int64_t{a} * b + (1 << (kBits - 1))) >> kBits;
  }

  // N: 2 / (1 + a) in Q2, by three Newton steps.
  static constexpr int64_t twice_reciprocal(Word a) {
    const Word half = (a + (int64_t{1} << kBits)) >> 1;
    Word x = constant(48.0 / 17 / 4) + times(half, constant(-32.0 / 17 / 4));
    for (int i = 0; i < 3; ++i) x += 4 * times(x, kOneInQ2 - times(half, x));
    return x;
  }
};

}  // namespace luci
