import numpy as np
import pytest

import luci_interp as li
from tests.support import corpus, models
from tests.support.checks import assert_same
from tests.support.graphs import counting_loop, port, simple

X = np.float32([[1, -2]])


def small():
    def build(g, x):
        g("ABS", x, name="unused")
        total = g("ADD", x, models.constant([1.0, 1.0], name="one"), name="total")
        return g("RESHAPE", g("RELU", total, name="positive"), [2], name="flat")

    return simple(build, port((1, 2), name="x"))


class Log(li.Observer):
    def __init__(self):
        self.events, self.values = [], []

    def pre_operator_execute(self, node):
        self.events.append(f"<{node.op}")

    def post_tensor_write(self, tensor, value):
        self.events.append(tensor.name)
        self.values.append(value)

    def post_operator_execute(self, node):
        self.events.append(">")


def test_trace_gives_inputs_and_every_computed_tensor():
    traced = li.Interpreter(small()).trace(X)
    assert list(traced) == ["x", "unused", "total", "positive", "flat"]
    assert_same(list(traced.values()), [X, [[1, 2]], [[2, -1]], [[2, 0]], [2, 0]])
    traced["positive"][...] = 7
    assert traced["flat"].tolist() == [2, 0]


def test_trace_by_name():
    interpreter = li.Interpreter(small())
    assert list(interpreter.trace(X, "total")) == ["total"]
    assert_same(list(interpreter.trace(X, ["flat", "one"]).values()), [[2, 0], [1, 1]])
    with pytest.raises(li.InputError, match="did you mean 'total'"):
        interpreter.trace(X, ["totl"])


@pytest.mark.parametrize("name", ["mcunet_vww_int8", "mlperf_resnet_int8"])
def test_each_traced_tensor_is_what_its_node_gives_alone(name):
    case = corpus.Case(name)
    model = li.load(case.model_path)
    traced = li.Interpreter(model).trace(case.inputs[0])
    case.check(0, [traced[tensor.name] for tensor in model.outputs])
    for node in model.nodes:
        alone = models.single(node.operator, node.inputs, node.outputs)
        expected = li.run(alone, [traced[tensor.name] for tensor in alone.inputs])
        assert_same([traced[tensor.name] for tensor in node.outputs], expected)


def test_hooks_come_in_order_with_values_that_last():
    interpreter, log, x = li.Interpreter(small()), Log(), X.copy()
    interpreter.run(x)
    interpreter.attach_observer(log)
    (y,) = interpreter.run(x)
    assert " ".join(log.events) == "x <ABS unused > <ADD total > <RELU positive > <RESHAPE flat >"
    x[...] = y[...] = 9
    interpreter.run(x)
    assert_same([log.values[0], log.values[4]], [X, [2, 0]])
    assert not any(value.flags.writeable for value in log.values)


def test_hooks_see_each_iteration_of_a_loop():
    interpreter, log = li.Interpreter(counting_loop()), Log()
    interpreter.attach_observer(log)
    assert_same(interpreter.run([np.int32(2), 0.0]), [2])
    ops = [event[1:] for event in log.events if event[0] == "<"]
    assert ops == ["WHILE", *["GREATER", "SUB", "ADD"] * 2, "GREATER"]


def test_hooks_see_stored_values_and_no_conversion_under_float_io():
    model = simple(lambda g, x: g("RELU", x, name="y"), port((1, 2), li.TypeInfo("int8", 0.5), "x"))
    interpreter, log = li.Interpreter(model), Log()
    interpreter.attach_observer(log)
    assert_same(interpreter.run(X, float_io=True), [[[1, 0]]])
    assert log.events == ["x", "<RELU", "y", ">"]
    assert_same(log.values, [np.int8([[2, -4]]), np.int8([[2, 0]])])


def test_an_error_in_a_hook_ends_only_that_run():
    class Picky(li.Observer):
        def post_tensor_write(self, tensor, value):
            if np.isnan(value).any():
                raise ArithmeticError(tensor.name)

    interpreter = li.Interpreter(small())
    interpreter.attach_observer(Picky())
    with pytest.raises(ArithmeticError, match="x"):
        interpreter.run(X * np.nan)
    assert_same(interpreter.run(X), [[2, 0]])
    with pytest.raises(li.InputError, match="derive from Observer"):
        interpreter.attach_observer(print)


def test_profile_has_a_row_for_each_node():
    case = corpus.Case("mlperf_resnet_int8")
    model = li.load(case.model_path)
    profile = li.Interpreter(model).profile(case.inputs[0], repeats=3)
    assert [(row.name, row.op) for row in profile] == [(n.name, n.op) for n in model.nodes]
    assert sum(row.share for row in profile) == pytest.approx(1)
    assert sum(row.macs for row in profile) == 12_501_632
    first = profile[0]
    assert first.kernel
    assert first.gmacs_per_second == pytest.approx(32 * 32 * 16 * 27 / first.seconds / 1e9)
    header, *lines, total = str(profile).splitlines()
    assert header.split() == ["op", "time", "(us)", "share", "GMAC/s", "kernel", "node"]
    assert len(lines) == len(model.nodes)
    assert "100.0%" in total


def test_profile_of_a_graph_that_values_cut():
    def build(g, x, shape):
        return g("NEG", g("RESHAPE", g("ABS", x), shape), name="line\nbreak")

    interpreter = li.Interpreter(simple(build, port((1, 2)), port((1,), "int32")))
    profile = interpreter.profile([X, np.int32([2])], repeats=1)
    assert [row.op for row in profile if row.op] == ["ABS", "RESHAPE", "NEG"]
    assert len(str(profile).splitlines()) == len(profile) + 2
    with pytest.raises(li.InputError, match="repeats"):
        interpreter.profile([X, np.int32([2])], repeats=0)
