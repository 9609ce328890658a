#include "kernels/linear/wide_path.h"

#include <algorithm>

#include "base/aligned_bytes.h"
#include "kernels/linear/rescaling.h"

namespace luci::linear {
namespace {

// The sums of this many pixels stay in the first-level cache.
constexpr int64_t kPixels = 30;

}  // namespace

int64_t wide_scratch(const Problem& p, const Method& m) {
  return p.is_float() ? 0 : round_up(kPixels * m.block_width * (8 + 4), kCacheLine);
}

void run_wide(const Problem& p, const Method& m, const WideKernels& kernels, const Block& block,
              const TileJob& whole, std::byte* scratch) {
  // No weight in a lane passes 256 in size, so this many steps cannot overflow 32 bits.
  const int64_t pass_steps = INT32_MAX / (m.group * 256 * (m.data_highest + 1));
  const int width = block.width;
  const auto constants = [&](int row) { return block.wide_constants + row * width; };
  auto* const sums = reinterpret_cast<int64_t*>(scratch);
  auto* const partial = reinterpret_cast<int32_t*>(sums + kPixels * width);
  TileRow rows[kPixels];
  TileJob job = whole;
  job.y = reinterpret_cast<std::byte*>(partial);
  job.rows = rows;
  for (int64_t done = 0; done < whole.row_count; done += kPixels) {
    const int64_t count = job.row_count = std::min(kPixels, whole.row_count - done);
    for (int64_t i = 0; i < count; ++i) rows[i] = {whole.rows[done + i].x, i * width * 4};
    for (int64_t step = 0; step < whole.steps; step += job.steps) {
      const bool is_repeat = step >= m.steps;
      job.steps = std::min(pass_steps, (is_repeat ? whole.steps : m.steps) - step);
      job.offsets = whole.offsets + step;
      job.weights = whole.weights + step * width * m.weight_bytes();
      block.tile(job);
      const int shift = is_repeat && m.lane == Lane::kPair ? 8 : 0;
      kernels.add(partial, shift, step ? nullptr : constants(0), sums, count, width);
    }
    if (block.has_wide_form) {
      kernels.rescale(sums, count, width,
                      {constants(1), constants(2), constants(3), constants(4), constants(5)});
    } else {
      rescale_plainly(p, block.first_column, block.columns, sums, count, width);
    }
    kernels.store(sums, width, whole.y, size_of(p.y.dtype), whole.rows + done, count, block.columns,
                  p.y_zero, int64_t(p.lowest), int64_t(p.highest));
  }
}

}  // namespace luci::linear
