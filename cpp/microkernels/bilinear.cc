#include "microkernels/bilinear.h"

#include "simd/simd.h"

namespace luci::LUCI_ISA {
namespace {

template <class T>
LUCI_INLINE auto load(const T* x) {
  if constexpr (sizeof(T) == 4) {
    return simd::load<F32>(x);
  } else {
    return simd::widen(x);
  }
}

// A vector from `x` on that reads nothing from `end` on.
template <class T>
LUCI_INLINE auto load_before(const T* x, const T* end) {
  if (__builtin_expect(end - x >= kLanes, 1)) return load(x);
  const U8 bytes = simd::load_first<U8>(x, (end - x) * sizeof(T));
  return load(reinterpret_cast<const T*>(&bytes));
}

// Two products, so that an infinite neighbour gives infinity as it does in the reference.
LUCI_INLINE F32 blend(F32 lower, F32 upper, Tap tap) {
  return simd::multiply_add(upper, simd::splat(tap.weight), lower * (1 - tap.weight));
}

LUCI_INLINE I32 blend(I32 lower, I32 upper, Tap tap) {
  return (lower << 10) + (upper - lower) * tap.fixed_weight;
}

// Each pixel is stored in whole vectors, and the next overwrites the excess.
template <class T>
void across(const void* row, int64_t width, int64_t channels, const Tap* taps, int64_t count,
            void* line) {
  const T *x = static_cast<const T*>(row), *end = x + width * channels;
  int32_t* out = static_cast<int32_t*>(line);
  for (int64_t i = 0; i < count; ++i, out += channels) {
    const Tap tap = taps[i];
    const T *lower = x + tap.lower * channels, *upper = x + tap.upper * channels;
    if (__builtin_expect(end - upper >= channels + kLanes - 1, 1)) {
      int64_t c = 0;
      do {
        simd::store(out + c, blend(load(lower + c), load(upper + c), tap));
      } while ((c += kLanes) < channels);
      continue;
    }
    for (int64_t c = 0; c < channels; c += kLanes) {
      simd::store(out + c, blend(load_before(lower + c, end), load_before(upper + c, end), tap));
    }
  }
}

// y[i ...] = values(i) for whole vectors of indices, which may go past `count`.
template <class T, class Values>
LUCI_INLINE void store_row(T* y, int64_t count, const Values& values) {
  constexpr int64_t kCount = kVectorBytes / sizeof(T);
  const auto vector = [&](int64_t i) __attribute__((always_inline)) {
    if constexpr (sizeof(T) == 4) {
      return values(i);
    } else if constexpr (sizeof(T) == 2) {
      return simd::narrow16(values(i), values(i + kLanes));
    } else {
      return simd::narrow8<T>(values(i), values(i + kLanes), values(i + 2 * kLanes),
                              values(i + 3 * kLanes));
    }
  };
  int64_t i = 0;
  for (; i + kCount <= count; i += kCount) simd::store(y + i, vector(i));
  if (i < count) simd::store_first(y + i, vector(i), (count - i) * sizeof(T));
}

template <class T>
void down(const void* lower_line, const void* upper_line, const Tap& row, void* y, int64_t count) {
  const auto* lower = static_cast<const int32_t*>(lower_line);
  const auto* upper = static_cast<const int32_t*>(upper_line);
  store_row(static_cast<T*>(y), count, [=, tap = row](int64_t i) {
    const I32 a = simd::load<I32>(lower + i), b = simd::load<I32>(upper + i);
    if constexpr (sizeof(T) == 4) {
      return blend(F32(a), F32(b), tap);
    } else if constexpr (sizeof(T) == 1) {
      const I32 sum = blend(a, b, tap);
      return (T(-1) < 0 ? sum + (sum >> 31) + (1 << 19) : sum + (1 << 19)) >> 20;
    } else {
      // The sum needs 36 bits, so it is taken as 1024 * high + low.
      const I32 high = blend(a >> 10, b >> 10, tap), low = blend(a & 1023, b & 1023, tap);
      const I32 sign = (high + (low >> 10)) >> 31;
      return (high + ((low + sign) >> 10) + 512) >> 10;
    }
  });
}

BilinearLoops find(DType dtype) {
  switch (dtype) {
    case DType::kI8: return {across<int8_t>, down<int8_t>};
    case DType::kU8: return {across<uint8_t>, down<uint8_t>};
    case DType::kI16: return {across<int16_t>, down<int16_t>};
    case DType::kF32: return {across<float>, down<float>};
    default: return {};
  }
}

void blend_in_float(Neighbours lower, Neighbours upper, float weight, const float* right_weights,
                    uint8_t* y, int64_t count) {
  store_row(y, count, [=](int64_t i) {
    const auto at = [i](const uint8_t* x) { return simd::to_float(simd::widen(x + i)); };
    const F32 right = simd::load<F32>(right_weights + i), left = 1 - right;
    return simd::truncate(at(lower.left) * (1 - weight) * left + at(upper.left) * weight * left +
                          at(lower.right) * (1 - weight) * right +
                          at(upper.right) * weight * right + 0.5f);
  });
}

constexpr BilinearKernels kTable{find, blend_in_float};

}  // namespace
}  // namespace luci::LUCI_ISA

template <>
const luci::BilinearKernels& luci::isa_table<luci::BilinearKernels, luci::LUCI_ISA::kIsa>() {
  return LUCI_ISA::kTable;
}
