// Boxes of object detectors.
#pragma once

#include <algorithm>

namespace luci {

struct Box {
  float top, left, bottom, right;

  float area() const { return (bottom - top) * (right - left); }
};

// Intersection over union, rounded as the reference rounds it. A box without area overlaps nothing.
inline float overlap(const Box& a, const Box& b) {
  if (a.area() <= 0 || b.area() <= 0) return 0;
  const float height = std::max(std::min(a.bottom, b.bottom) - std::max(a.top, b.top), 0.0f);
  const float width = std::max(std::min(a.right, b.right) - std::max(a.left, b.left), 0.0f);
  return height * width / (a.area() + b.area() - height * width);
}

}  // namespace luci
