// The constants that turn each column's sums into results, in the cheapest form that is exact.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "kernels/linear/method.h"
#include "kernels/linear/problem.h"

namespace luci::linear {

// A column's sum is `start` plus its products, and lies from `lowest` to `highest`.
struct ColumnSums {
  int64_t filter, start, lowest, highest;
};

// Fills a block's head, and says how tiles finish it. After kSums, the wide constants finish it.
Finish write_head(const Problem& problem, const Method& method, std::span<const ColumnSums> columns,
                  int width, std::byte* head);

// The rows of a block's wide constants: `start`, and then those of WideRescale.
inline constexpr int kWideRows = 6;

// Returns false if WideRescale cannot give the results, which leaves them to `rescale_plainly`.
bool write_wide_constants(const Problem& problem, std::span<const ColumnSums> columns, int width,
                          int64_t* constants);

// Replaces sums[rows][width] by the results before the zero point and the clamp.
void rescale_plainly(const Problem& problem, int64_t first_column, int columns, int64_t* sums,
                     int64_t rows, int width);

OutputRange output_range(const Problem& problem);

}  // namespace luci::linear
