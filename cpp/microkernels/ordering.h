// Comparing and choosing, with no arithmetic.
#pragma once

#include "microkernels/row.h"

namespace luci {

struct NoParameters {};

struct OrderingKernels {
  // Lists of "maximum" and "minimum", and of "equal", "not_equal", "less" and "less_equal" to bool.
  // Both are indexed by `lane_type`; the fifth list of comparisons is for float32.
  const NamedRowFunction<NoParameters>*extremes[4], *comparisons[5];
  // x[0] ? x[1] : x[2], for elements of 1, 2, 4 and 8 bytes.
  RowFunction<NoParameters> select[4];
};

}  // namespace luci
