#include "microkernels/lookup.h"

#include "simd/simd.h"

namespace luci::LUCI_ISA {
namespace {

template <class Map>
LUCI_INLINE void for_vectors(const Row& row, Map map) {
  const auto* x = static_cast<const uint8_t*>(row.x[0]);
  auto* y = static_cast<uint8_t*>(row.y);
  for (int64_t i = 0, count = row.count; i < count; i += kVectorBytes) map(x + i, y + i);
}

void bytes(const Row& row, const ByteEntries& entries) {
  const simd::ByteTable table(entries.entries);
  for_vectors(row, [&](const uint8_t* x, uint8_t* y) { table.map(x, y); });
}

#if defined(LUCI_ISA_AVX512VNNI)
void bytes_with_vbmi(const Row& row, const ByteEntries& entries) {
  const simd::ByteTable table(entries.entries);
  for_vectors(row, [&](const uint8_t* x, uint8_t* y) { table.map_with_vbmi(x, y); });
}
#else
constexpr RowFunction<ByteEntries> bytes_with_vbmi = nullptr;
#endif

void ramp(const Row& row, const ByteRamp& given) {
  for_vectors(row, [r = given](const uint8_t* x, uint8_t* y) {
    simd::store(
        y, simd::clamp(simd::load<U8>(x) ^ r.flip, U8{} + r.lowest, U8{} + r.highest) + r.offset);
  });
}

constexpr LookupKernels kTable{bytes, bytes_with_vbmi, ramp};

}  // namespace
}  // namespace luci::LUCI_ISA

template <>
const luci::LookupKernels& luci::isa_table<luci::LookupKernels, luci::LUCI_ISA::kIsa>() {
  return LUCI_ISA::kTable;
}
