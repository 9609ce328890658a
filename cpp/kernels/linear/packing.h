// Lays out one block of weights for the tiles.
//
// A weight, less its zero point, may not fit its place in a lane. Its step is then taken again with
// the rest: as it is in quads, and in units of 256 in pairs, where such sums are 64 bits wide.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "base/aligned_bytes.h"
#include "kernels/linear/method.h"
#include "kernels/linear/problem.h"

namespace luci::linear {

struct Block {
  int64_t first_column;
  int columns, width, phase;
  TileFunction tile;
  Finish finish = Finish::kSums;
  bool has_wide_form = false;
  const std::byte* head = nullptr;
  const std::byte* weights = nullptr;
  const int64_t* wide_constants = nullptr;  // For integer sums that tiles do not finish.
};

struct StoredBlock {
  Block block;
  std::vector<int64_t> repeats;  // The steps that follow the Method's own.
  AlignedBytes memory;
};

// Blocks are numbered by columns, and within those by phase.
int64_t block_count(const Method& method);
Block block_at(const Problem& problem, const Method& method, int64_t index);

// For weights that are fixed.
std::vector<StoredBlock> pack_blocks(const Problem& problem, const Method& method);

// For weights that come with each run. All steps are repeated if `has_high_bytes`, and else none.
bool has_high_bytes(const Problem& problem);
int64_t packing_scratch(const Problem& problem, const Method& method);
Block pack_block(const Problem& problem, const Method& method, int64_t index,
                 const std::byte* weights, const std::byte* bias, std::byte* scratch);

}  // namespace luci::linear
