"""Types for plain numbers and untyped inputs, from the operator that uses them."""

from __future__ import annotations

from collections.abc import Sequence

from luci_interp.builder.arguments import as_data
from luci_interp.builder.draft import Facts, Value
from luci_interp.errors import QuantizationError
from luci_interp.ir.dtypes import DType
from luci_interp.ir.operator import Operator
from luci_interp.ir.spec import Spec
from luci_interp.ir.type_info import FLOAT32, TypeInfo


def type_literals(operator: Operator, inputs: Sequence[Value | None], facts: Facts) -> None:
    """Give each array or number among `inputs` the first of its types that the operator accepts.

    Python's integers suit nearly any type, so they wait until the other inputs have theirs.
    """
    types = [None if value is None else facts[value].known_type for value in inputs]
    untyped = {at: v for at, v in enumerate(inputs) if v is not None and types[at] is None}
    must_wait = not all(value._choices for value in untyped.values())
    # Those with the fewest choices go first, so that the 1 in select(c, 1, 0.5) becomes a float.
    for position, value in sorted(untyped.items(), key=lambda item: len(item[1]._choices)):
        choices = value._choices
        if not choices or (must_wait and len({type.dtype.is_integer for type in choices}) > 1):
            continue
        if operator.operand_at(position).static:  # TFLite takes most shapes and axes as int32 only.
            choices = sorted(choices, key=lambda type: type.dtype is not DType.INT32)
        fitting = (type for type in choices if _accepts(operator, types, position, type))
        type = types[position] = next(fitting, choices[0])
        is_stored_form = type.dtype.is_integer and (
            type.dtype.bits < 32 or _follows_quantized(operator, types, position, type.dtype)
        )
        if any(t and t.is_quantized for t in types) and (
            is_stored_form or not operator.types.accepts(types, [])
        ):
            raise QuantizationError(
                f"the numbers given as {operator.operand_at(position).name} have no scale, but "
                "another operand has; pass constant(quantize(values, type), type)"
            )
        facts[value] = Spec(facts[value].shape, type, as_data(facts[value].value, type))


def as_floats(types: Sequence[TypeInfo | None], dtype: DType) -> list[TypeInfo | None]:
    """`types` with float32 for each quantized `dtype`.

    Of the wide integers beside those, indices and sizes then still fit an operator. Data does not.
    """
    return [FLOAT32 if t and t.is_quantized and t.dtype is dtype else t for t in types]


def _follows_quantized(
    operator: Operator, types: Sequence[TypeInfo | None], position: int, dtype: DType
) -> bool:
    """Whether input `position` is data of one kind with a quantized input of `dtype`."""
    real = as_floats(types, dtype)
    return not operator.types.accepts(real, []) and _accepts(operator, real, position, FLOAT32)


def forced_type(
    operator: Operator, inputs: Sequence[TypeInfo | None], position: int
) -> TypeInfo | None:
    """The only type that input `position` can have beside the others, if there is but one."""
    possible = [type for type in _SAMPLE_TYPES if _accepts(operator, inputs, position, type)]
    return possible[0] if len(possible) == 1 and not possible[0].is_quantized else None


def _accepts(
    operator: Operator, inputs: Sequence[TypeInfo | None], position: int, type: TypeInfo
) -> bool:
    return operator.types.accepts([*inputs[:position], type, *inputs[position + 1 :]], [])


# A narrow integer type stands for all its scales, so it is never the only one.
_SAMPLE_TYPES = [TypeInfo(d, 1.0 if d.is_integer and d.bits < 32 else None) for d in DType]
