// The checked arguments of a "convolution" step.
//
// Inputs: x [images, height, width, channels]; weights [1 or images, filters, rows, columns,
// channels]; and optionally bias [filters]. Output: y [images, height, width, filters]. Any strides
// will do, but the last axis of x, y and bias is dense. If `depthwise`, the weights have one
// channel, and filter c reads channel c alone. Taps outside x add nothing.
//
// Attributes: `strides`, `dilations` and `before` (leading padding, which may be negative), each
// for rows and columns; `lowest` and `highest`; and optionally `cache`. Integer weights come with
// `weight_zeros` and `scales`, each one number or one for each filter. For float x, the scales
// dequantize the weights. For integer x they rescale the sums as `rounding` says, and `x_zero` and
// `y_zero` are needed too. The flags `private_x` and `private_y` mark bytes that only convolutions
// use: these are stored with the sign that the ISA multiplies, whatever their dtype says.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "kernels/step.h"

namespace luci::linear {

// "twice" is R and "wide" is W of docs/numerics.md. "double" multiplies in float64, and "none"
// leaves the sums as they are.
enum class Rounding { kTwice, kWide, kDouble, kNone };

struct Axis {
  int64_t input, output, taps, stride, dilation, before;
  int64_t x_stride, w_stride, y_stride;  // In elements.

  // How many inputs this many neighbouring outputs span.
  int64_t extent(int64_t outputs) const {
    return (outputs - 1) * stride + (taps - 1) * dilation + 1;
  }
  bool is_padded() const { return before > 0 || extent(output) - before > input; }
  bool is_pointwise() const { return taps == 1 && stride == 1 && !before && input == output; }
};

struct Problem {
  explicit Problem(StepSpec& spec);

  bool is_float() const { return x.dtype == DType::kF32; }
  // Whether the weights can be packed once, before the first run.
  bool is_fixed() const { return w.constant && w.shape[0] == 1 && (!bias || bias->constant); }
  int64_t weight_zero(int64_t filter) const { return weight_zeros[filter % weight_zeros.size()]; }
  double scale(int64_t filter) const { return scales[filter % scales.size()]; }

  // Use `rows` and `columns` for the middle axes, which may have been merged or exchanged.
  Operand x, w, y;
  std::optional<Operand> bias;
  bool depthwise;
  int64_t images, channels, filters;
  Axis rows, columns;

  std::vector<int64_t> weight_zeros{0};
  std::vector<double> scales{1};
  Rounding rounding = Rounding::kNone;
  int64_t x_zero = 0, y_zero = 0;
  double lowest, highest;
};

}  // namespace luci::linear
