#include "microkernels/lookup.h"

#include "simd/simd.h"

namespace luci::LUCI_ISA {
namespace {

void lookup_bytes(const uint8_t* source, uint8_t* target, int64_t count, const uint8_t* table) {
  for (int64_t i = 0; i < count; ++i) target[i] = table[source[i]];
}

constexpr LookupKernels kTable{lookup_bytes};

}  // namespace
}  // namespace luci::LUCI_ISA

template <>
const luci::LookupKernels& luci::isa_table<luci::LookupKernels, luci::LUCI_ISA::kIsa>() {
  return LUCI_ISA::kTable;
}
