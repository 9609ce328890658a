// Checks for primitives whose operands are dense, with shapes that follow from each other.
#pragma once

#include <optional>

#include "kernels/step.h"

namespace luci {

inline const Operand& require_layout(const Operand& operand, DType dtype, const Dims& shape) {
  require(operand.dtype == dtype, "an operand of another dtype");
  require(operand.shape == shape, "an operand of another shape");
  return operand;
}

inline Operand shaped_input(const StepSpec& spec, size_t index, DType dtype, const Dims& shape) {
  return require_layout(spec.dense_input(index), dtype, shape);
}

inline Operand shaped_output(const StepSpec& spec, size_t index, DType dtype, const Dims& shape) {
  return require_layout(spec.dense_output(index), dtype, shape);
}

inline void require_floats(const StepSpec& spec) {
  for (const auto* operands : {&spec.inputs(), &spec.outputs()}) {
    for (const Operand& operand : *operands) require(operand.dtype == DType::kF32, "float32");
  }
}

template <class T>
const T* optional_data(const Context& context, const std::optional<Operand>& operand) {
  return operand ? context.data<T>(*operand) : nullptr;
}

}  // namespace luci
