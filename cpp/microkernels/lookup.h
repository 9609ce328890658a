// Table look-up on bytes.
#pragma once

#include <cstdint>

namespace luci {

struct LookupKernels {
  // target[i] = table[source[i]], with 256 entries. `target` may be `source`.
  void (*bytes)(const uint8_t* source, uint8_t* target, int64_t count, const uint8_t* table);
};

}  // namespace luci
