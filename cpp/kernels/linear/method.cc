#include "kernels/linear/method.h"

#include <algorithm>
#include <functional>

namespace luci::linear {
namespace {

// Rescaling and storing a vector takes about as long as this many steps.
constexpr int kFinishSteps = 4;
constexpr int kMaxFold = 16;

// Weights that arrive with each run take pairs, where none needs a second step for its size alone.
Lane lane_for(const Problem& p, const TileKernels& kernels) {
  if (p.is_float()) return Lane::kFloat;
  const bool bytes = size_of(p.x.dtype) == 1 && size_of(p.w.dtype) == 1;
  return bytes && p.is_fixed() ? kernels.byte_lane : Lane::kPair;
}

// With one or two pixels the time goes into loading weights, and bytes load soonest.
bool should_keep_bytes(const Problem& p, const TileKernels& kernels) {
  const bool has_tiles = p.is_float() || kernels.byte_pairs.by_vectors[0][0];
  return has_tiles && p.w.dtype == DType::kI8 && p.is_fixed() && !p.depthwise &&
         p.y.size() <= 2 * p.filters && std::ranges::all_of(p.weight_zeros, std::logical_not());
}

void describe_data(const Problem& p, Method& m) {
  if (p.is_float()) return;
  const bool is_signed = m.lane == Lane::kQuad && m.kernels.signed_data;
  const int stored_lowest = p.x.dtype == DType::kI16 ? -32768 : p.x.dtype == DType::kI8 ? -128 : 0;
  m.data_lowest = p.x.dtype == DType::kI16 ? -32768 : is_signed ? -128 : 0;
  m.data_highest = p.x.dtype == DType::kI16 ? 32767 : m.data_lowest + 255;
  m.data_zero = int32_t(p.x_zero) + m.data_lowest - stored_lowest;
  m.flip = m.data_lowest == stored_lowest ? 0 : 0x80;
}

int64_t run_size_for(const Problem& p, int fold) {
  if (p.columns.dilation > 1) return p.channels;
  return checked_mul(p.columns.extent(fold), p.channels);
}

int best_fold(const Problem& p, const Method& m) {
  // A plain convolution pads folded filters with zeros, which would spread a float's NaN.
  const bool foldable =
      p.depthwise ? p.columns.stride == 1 && p.filters < m.block_width
                  : p.columns.dilation == 1 && !p.is_float() && p.columns.x_stride == p.channels;
  // Folding multiplies the weights, which would have to be packed on every run.
  if (!foldable || !p.is_fixed() || p.columns.y_stride != p.filters) return 1;
  const auto cost = [&](int fold) {
    const int64_t steps =
        p.depthwise ? m.tap_rows * m.runs : p.rows.taps * ceil_div(run_size_for(p, fold), m.group);
    const int64_t columns = fold * p.filters;
    // Each block loads the data again, and sets up its rows.
    const double blocks = double(ceil_div(columns, m.block_width));
    return double(steps + kFinishSteps) * (m.vectors_for(columns) + 0.25 * blocks) / fold;
  };
  int best = 1;
  for (int fold = 2; fold <= kMaxFold && fold * p.filters <= 3 * m.block_width; ++fold) {
    if (p.columns.output % fold == 0 && cost(fold) < 0.95 * cost(best)) best = fold;
  }
  return best;
}

}  // namespace

Method::Method(const Problem& p, const TileKernels& given)
    : kernels(given),
      lane(lane_for(p, given)),
      keeps_bytes(should_keep_bytes(p, given)),
      group(lane == Lane::kQuad   ? 4
            : lane == Lane::kPair ? 2
                                  : 1),
      block_width(given.widest * given.lanes) {
  describe_data(p, *this);
  tap_rows = p.depthwise ? ceil_div(p.rows.taps, group) : p.rows.taps;
  runs = p.depthwise || p.columns.dilation > 1 ? p.columns.taps : 1;
  fold = best_fold(p, *this);
  if (!p.depthwise) {
    run_size = run_size_for(p, fold);
    run_steps = ceil_div(run_size, group);
  } else if (p.rows.dilation == 1) {
    phases = int(std::min((tap_rows * group - p.rows.taps) / p.rows.stride + 1, p.rows.output));
  }
  steps = checked_mul(tap_rows, runs, run_steps);
  columns = fold * p.filters;
}

int64_t Method::place(const Problem& p, int64_t row, int64_t column, int64_t channel, int pixel,
                      int phase) const {
  if (p.depthwise) {
    row += phase * p.rows.stride;
    return (row / group * runs + column) * group + row % group;
  }
  if (runs > 1) return (row * runs + column) * run_steps * group + channel;
  return row * run_steps * group + (column + pixel * p.columns.stride) * p.channels + channel;
}

std::string Method::name() const {
  std::string result(lane == Lane::kQuad ? "quads" : lane == Lane::kPair ? "pairs" : "floats");
  if (keeps_bytes) result.append("-by-bytes");
  if (fold > 1) result.append("-fold").append(std::to_string(fold));
  if (phases > 1) result.append("-rows").append(std::to_string(phases));
  return result;
}

}  // namespace luci::linear
