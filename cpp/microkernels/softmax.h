// Float softmax over dense rows.
#pragma once

#include <cstdint>

namespace luci {

struct SoftmaxKernels {
  void (*softmax)(const float* x, float* y, int64_t rows, int64_t depth, float beta);
  // `scratch` holds rows * depth values.
  void (*log_softmax)(const float* x, float* y, int64_t rows, int64_t depth, float* scratch);
};

}  // namespace luci
