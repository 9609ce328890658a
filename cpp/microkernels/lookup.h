// Table look-up on bytes.
#pragma once

#include "microkernels/row.h"

namespace luci {

struct ByteEntries {
  uint8_t entries[256];
};

// A table that only clamps and adds: clamp(x ^ flip, lowest, highest) + offset, on unsigned bytes.
struct ByteRamp {
  uint8_t flip, lowest, highest, offset;
};

struct LookupKernels {
  RowFunction<ByteEntries> bytes;
  // Null unless the ISA is AVX-512. The CPU must also have VBMI.
  RowFunction<ByteEntries> bytes_with_vbmi;
  RowFunction<ByteRamp> ramp;
};

}  // namespace luci
