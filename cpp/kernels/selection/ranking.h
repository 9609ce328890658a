// Integer keys that order floats, so that sorting is well defined whatever the data holds.
#pragma once

#include <bit>
#include <cstdint>

namespace luci {

// NaN ranks above infinity, and -0 with +0.
inline uint32_t rank_of(float value) {
  const auto bits = std::bit_cast<uint32_t>(value + 0.0f);
  if (value != value) return UINT32_MAX;
  return bits >> 31 ? ~bits : bits | 0x80000000u;
}

// The greater of two has the higher rank, or on a tie the lower index.
inline uint64_t ranked(uint32_t rank, uint32_t index) { return uint64_t{rank} << 32 | ~index; }
inline uint32_t index_of(uint64_t ranked) { return ~static_cast<uint32_t>(ranked); }

}  // namespace luci
