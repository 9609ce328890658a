// The portable definitions alone, for any CPU. The compiler vectorises what its baseline allows.
#pragma once

#define LUCI_ISA scalar
#define LUCI_VECTOR_BYTES 16
#include "simd/portable.h"

namespace luci::scalar {
inline constexpr Isa kIsa = Isa::kScalar;
}
