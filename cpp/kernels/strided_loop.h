// Walks several operands of one shape together, a row at a time.
#pragma once

#include <array>
#include <cstdint>

#include "kernels/step.h"

namespace luci {

// Axes that are contiguous in all N operands are merged, so rows are as long as they can be.
template <size_t N>
class StridedLoop {
 public:
  using Offsets = std::array<int64_t, N>;  // In elements.

  struct Axis {
    int64_t size;
    Offsets strides;
  };

  explicit StridedLoop(const std::array<const Operand*, N>& operands) {
    const Dims& shape = operands[0]->shape;
    for (const Operand* operand : operands) require(operand->shape == shape, "equal shapes");
    size_ = operands[0]->size();
    for (size_t i = shape.size(); size_ > 0 && i-- > 0;) {
      if (shape[i] == 1) continue;
      Axis axis{shape[i], {}};
      bool continues = !axes_.empty();
      for (size_t k = 0; k < N; ++k) {
        axis.strides[k] = operands[k]->strides[i];
        continues = continues && axis.strides[k] == axes_.back().strides[k] * axes_.back().size;
      }
      if (continues) {
        axes_.back().size *= axis.size;
      } else {
        axes_.push_back(axis);
      }
    }
    if (axes_.empty()) {
      axes_.push_back({size_, {}});
      axes_[0].strides.fill(1);
    }
  }

  int64_t size() const { return size_; }
  // Innermost first; never empty.
  const std::vector<Axis>& axes() const { return axes_; }
  const Axis& row() const { return axes_[0]; }

  // Calls body(offsets, count) for each piece of a row among elements [begin, end).
  template <class Body>
  void for_each(int64_t begin, int64_t end, const Body& body) const {
    if (begin >= end) return;
    // Every axis but a lone one has at least two entries, so 64 always suffice.
    int64_t index[64];
    Offsets at{};
    int64_t rest = begin;
    for (size_t i = 0; i < axes_.size(); ++i) {
      index[i] = rest ? rest % axes_[i].size : 0;
      if (rest) rest /= axes_[i].size;
      advance(at, i, index[i]);
    }
    for (int64_t left = end - begin;;) {
      const int64_t count = std::min(left, row().size - index[0]);
      body(at, count);
      if ((left -= count) == 0) return;
      size_t i = 0;
      do {
        advance(at, i, -index[i]);
        index[i++] = 0;
      } while (index[i] + 1 == axes_[i].size);
      ++index[i];
      advance(at, i, 1);
    }
  }

 private:
  void advance(Offsets& at, size_t axis, int64_t steps) const {
    for (size_t k = 0; k < N; ++k) at[k] += steps * axes_[axis].strides[k];
  }

  int64_t size_;
  std::vector<Axis> axes_;
};

}  // namespace luci
