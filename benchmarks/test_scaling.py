"""Time and memory grow in proportion to the graph and the batch, and a call costs little."""

import json

import numpy as np
import pytest

import luci_interp as li
from benchmarks.timing import interleaved
from tests.support import corpus
from tests.support.graphs import chain, port, simple
from tests.support.processes import run_python

# Ten times the work may cost this many times more. Quadratic growth would give 100.
_MOST_GROWTH = 20


def fan(count):
    """Every result is alive until the last node."""
    return simple(
        lambda g, x: g("CONCATENATION", *[g("NEG", x) for _ in range(count)], axis=1), port((1, 8))
    )


def comb(count):
    """Every other buffer is freed early, which leaves many gaps that fit nothing later."""

    def build(g, x):
        small = [g("NEG", x) for _ in range(count // 2)]
        wide = g("CONCATENATION", *small[::2], axis=0)
        wide = g("SLICE", g("NEG", wide), [0, 0], [4, 8])
        return g("ADD_N", *[g("NEG", wide) for _ in range(count // 2)]), g("ADD_N", *small[1::2])

    return simple(build, port((1, 8)))


def reshapes(count):
    def build(g, x):
        for index in range(count // 2):
            x = g("NEG", g("RESHAPE", x, [2, 4] if index % 2 else [8]))
        return x

    return simple(build, port((1, 8)))


def _cost(code):
    """The CPU seconds and the added peak memory of `code`, in a fresh process."""
    printed = run_python(
        f"""
        before, start = status_bytes("VmHWM"), time.process_time()
        {code}
        print([time.process_time() - start, status_bytes("VmHWM") - before])
        """
    )
    return np.array(json.loads(printed))


def _report(label, small, large):
    growth = large / np.maximum(small, [1e-3, 1 << 20])
    print(
        f"\n{label:<36}{small[0]:7.3f} s {small[1] / 1e6:6.1f} MB ->"
        f"{large[0]:7.3f} s {large[1] / 1e6:6.1f} MB   x{growth[0]:.1f}, x{growth[1]:.1f}",
        end="",
    )
    assert growth.max() < _MOST_GROWTH


@pytest.mark.parametrize("build", [chain, fan, comb, reshapes])
def test_load_and_first_run_by_nodes(build, tmp_path):
    costs = []
    for count in (1000, 10_000):
        build(count).save(path := tmp_path / f"{count}.circle")
        costs.append(_cost(f"li.Interpreter({str(path)!r}).run(np.ones((1, 8)))"))
    _report(f"{build.__name__}, 1,000 -> 10,000 nodes", *costs)


@pytest.mark.parametrize("name", ["mobilenet_v1_embed_uint8", "mlperf_vww_float"])
def test_load_and_first_run_by_batch(name):
    case = corpus.Case(name)
    (x,) = case.inputs[0]
    run = f"li.run({str(case.model_path)!r}, np.ones({{}}, {x.dtype.name!r}), threads=1)"
    costs = [_cost(run.format((batch, *x.shape[1:]))) for batch in (10, 100)]
    _report(f"{name}, 10 -> 100", *costs)


def test_cost_of_a_call():
    model, x = chain(1), np.ones((1, 8), np.float32)
    interpreter, by_name = li.Interpreter(model), {model.inputs[0].name: x}
    calls = {
        "Interpreter.run": lambda: interpreter.run(x),
        "li.run": lambda: li.run(model, x),
        "Interpreter.run, by name": lambda: interpreter.run(by_name),
        "NumPy's x + x": lambda: x + x,
    }
    for label, seconds in interleaved(calls, 1).items():
        print(f"\n{label:<36}{seconds * 1e6:7.2f} us", end="")
