// What this CPU can run.
#pragma once

#include <string>
#include <vector>

#include "base/isa.h"

namespace luci {

// Best first; always ends with scalar.
const std::vector<Isa>& available_isas();
const char* name_of(Isa isa);
// Throws unless the ISA is available.
Isa find_isa(const std::string& name);

template <class Table>
const Table& kernels_for([[maybe_unused]] Isa isa) {
#if defined(__x86_64__)
  if (isa == Isa::kAvx2) return isa_table<Table, Isa::kAvx2>();
  if (isa == Isa::kAvx512Vnni) return isa_table<Table, Isa::kAvx512Vnni>();
#elif defined(__aarch64__)
  if (isa == Isa::kNeon) return isa_table<Table, Isa::kNeon>();
  if (isa == Isa::kNeonDot) return isa_table<Table, Isa::kNeonDot>();
#endif
  return isa_table<Table, Isa::kScalar>();
}

}  // namespace luci
