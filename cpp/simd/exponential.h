// The float exponential and the activations made from it, within a few units in the last place.
#pragma once

#include "simd/simd.h"

namespace luci::LUCI_ISA::simd {

// e^x = power * (1 + rest), with power = 2^n. It is 0 below about -87.7, and infinite above 88.4.
struct SplitExponential {
  F32 power, rest;
};

LUCI_INLINE SplitExponential split_exp(F32 x) {
  // Adding 1.5 * 2^23 rounds to an integer, and 127 more makes its low bits a float's exponent.
  constexpr float kShift = 0x1.8p23f + 127;
  const F32 bounded = simd::clamp(x, simd::splat(-88.0f), simd::splat(89.0f));
  const F32 shifted = bounded * 1.44269504f + kShift;
  const F32 n = shifted - kShift;
  const F32 r = bounded - n * 0.693359375f + n * 2.12194440e-4f;
  F32 series = simd::splat(1.0f / 720);
  series = simd::multiply_add(series, r, simd::splat(1.0f / 120));
  series = simd::multiply_add(series, r, simd::splat(1.0f / 24));
  series = simd::multiply_add(series, r, simd::splat(1.0f / 6));
  series = simd::multiply_add(series, r, simd::splat(0.5f));
  return {F32(U32(shifted) << 23), simd::multiply_add(series, r * r, r)};
}

LUCI_INLINE F32 exp(F32 x) {
  const auto [power, rest] = split_exp(x);
  return power * (1.0f + rest);
}

LUCI_INLINE F32 logistic(F32 x) { return 1.0f / (1.0f + exp(-x)); }

LUCI_INLINE F32 tanh(F32 x) {
  const auto [power, rest] = split_exp(simd::min(simd::splat(20.0f), x + x));
  const F32 less_one = simd::multiply_add(power, rest, power - 1.0f);
  return less_one / (less_one + 2.0f);
}

}  // namespace luci::LUCI_ISA::simd
