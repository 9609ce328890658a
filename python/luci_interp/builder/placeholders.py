"""Chooses the sizes that a file stores for dynamic axes."""

from __future__ import annotations

from luci_interp.builder.draft import Facts, Scope
from luci_interp.builder.inference import infer_all
from luci_interp.errors import LuciError
from luci_interp.ir.spec import Spec

# How many calls the search may infer in all, which takes some tenths of a second.
_BUDGET = 10_000


def with_placeholder_sizes(main: Scope, facts: Facts) -> Facts:
    """`facts` for the smallest dynamic sizes that the graph accepts, or as they are if none does.

    Other runtimes prepare a model for its stored sizes, and fail if those contradict it. All axes
    get one size, except that the batch stays 1 if there is any other.
    """
    sample = facts.copy()
    dynamic = {value: facts[value] for value in main.parameters if None in facts[value].shape}
    if not dynamic:
        return sample
    only_batch = all(None not in spec.shape[1:] for spec in dynamic.values())
    for size in range(1, 2 + _BUDGET // (1 + len(main.calls))):
        try:
            with sample.atomic():
                for value, spec in dynamic.items():
                    shape = tuple(
                        (size if axis or only_batch else 1) if known is None else known
                        for axis, known in enumerate(spec.shape)
                    )
                    sample[value] = Spec(shape, spec.type)
                infer_all(main.calls, sample)
        except LuciError:
            continue
        break
    return sample
