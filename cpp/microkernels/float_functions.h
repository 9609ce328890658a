// Elementwise functions of float32 values.
#pragma once

#include "microkernels/row.h"

namespace luci {

struct FloatParameters {
  float lowest, highest;  // A clamp on the result.
  float alpha;
};

struct FloatKernels {
  const NamedRowFunction<FloatParameters>*unary, *binary;
};

}  // namespace luci
