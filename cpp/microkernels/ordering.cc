#include "microkernels/ordering.h"

#include "microkernels/lanes.h"

namespace luci::LUCI_ISA {
namespace {

template <class T, bool kLarger>
void extreme(const Row& row, const NoParameters&) {
  using V = typename VectorOf<T>::Type;
  const T *a = static_cast<const T*>(row.x[0]), *b = static_cast<const T*>(row.x[1]);
  T* y = static_cast<T*>(row.y);
  for (int64_t i = 0, count = row.count; i < count; i += kVectorBytes / sizeof(T)) {
    const V first = simd::load<V>(a + i), second = simd::load<V>(b + i);
    simd::store(y + i, kLarger ? simd::max(first, second) : simd::min(first, second));
  }
}

template <class T, auto kHolds>
void compare(const Row& row, const NoParameters&) {
  const Lanes<T> a{row.x[0]}, b{row.x[1]};
  fill_row<int8_t>(row, [=](int64_t i) { return kHolds(a[i], b[i]); }, [](U8 y) { return y & 1; });
}

// Whole groups in local arrays let the compiler vectorise with no test for overlap and no tail.
template <class T>
void select(const Row& row, const NoParameters&) {
  const auto* condition = static_cast<const uint8_t*>(row.x[0]);
  const T *a = static_cast<const T*>(row.x[1]), *b = static_cast<const T*>(row.x[2]);
  T* y = static_cast<T*>(row.y);
  for (int64_t first = 0, count = row.count; first < count; first += kRowGroup) {
    T chosen[kRowGroup];
    for (int i = 0; i < kRowGroup; ++i) {
      const T if_true = a[first + i], if_false = b[first + i];
      chosen[i] = condition[first + i] ? if_true : if_false;
    }
    __builtin_memcpy(y + first, chosen, sizeof chosen);
  }
}

constexpr auto kEqual = [](auto a, auto b) { return a == b; };
constexpr auto kNotEqual = [](auto a, auto b) { return a != b; };
constexpr auto kLess = [](auto a, auto b) { return a < b; };
constexpr auto kLessEqual = [](auto a, auto b) { return a <= b; };

template <class T>
constexpr NamedRowFunction<NoParameters> kExtremes[] = {
    {"maximum", extreme<T, true>}, {"minimum", extreme<T, false>}, {}};

template <class T>
constexpr NamedRowFunction<NoParameters> kComparisons[] = {{"equal", compare<T, kEqual>},
                                                           {"not_equal", compare<T, kNotEqual>},
                                                           {"less", compare<T, kLess>},
                                                           {"less_equal", compare<T, kLessEqual>},
                                                           {}};

constexpr OrderingKernels kTable{
    {kExtremes<int8_t>, kExtremes<uint8_t>, kExtremes<int16_t>, kExtremes<int32_t>},
    {kComparisons<int8_t>, kComparisons<uint8_t>, kComparisons<int16_t>, kComparisons<int32_t>,
     kComparisons<float>},
    {select<uint8_t>, select<uint16_t>, select<uint32_t>, select<uint64_t>}};

}  // namespace
}  // namespace luci::LUCI_ISA

template <>
const luci::OrderingKernels& luci::isa_table<luci::OrderingKernels, luci::LUCI_ISA::kIsa>() {
  return LUCI_ISA::kTable;
}
