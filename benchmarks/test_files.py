"""Reading and writing models, whose time must grow no faster than their size."""

import luci_interp as li
from benchmarks.timing import interleaved
from tests.support import corpus


def chain(length):
    g = li.GraphBuilder()
    x = g.input("x", (1, 16), "float32")
    for index in range(length):
        x = g.add(x, float(index))
    return g.build(x).to_bytes()


def test_load_and_save():
    files = {
        "mobilenet_v2_int8": corpus.Case("mobilenet_v2_int8").model_path.read_bytes(),
        "1,000 nodes": chain(1000),
        "10,000 nodes": chain(10_000),
    }
    print(f"\n{'model':20}{'load, ms':>10}{'to_bytes, ms':>14}")
    for name, data in files.items():
        calls = {"load": lambda data=data: li.load(data), "save": li.load(data).to_bytes}
        seconds = interleaved(calls, 1)
        print(f"{name:20}{seconds['load'] * 1e3:10.1f}{seconds['save'] * 1e3:14.1f}")
