// The instruction sets that microkernels are compiled for.
#pragma once

#include <cstdint>

namespace luci {

enum class Isa : uint8_t { kScalar, kAvx2, kAvx512Vnni, kNeon, kNeonDot };

// A family's function table for one ISA. Each file of microkernels/ defines one specialisation,
// which is the only symbol that it exports.
template <class Table, Isa isa>
const Table& isa_table();

}  // namespace luci
