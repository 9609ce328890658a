import numpy as np
import pytest

import luci_interp as li
from luci_interp.ir.graph import Signature
from tests.support import corpus, oracle
from tests.support.checks import assert_same
from tests.support.graphs import graph, module, port, running_sum, simple, subgraph

ONES = np.int32([1, 1])


def test_state_carries_over_until_reset():
    model = running_sum((10, 20))
    interpreter, other = li.Interpreter(model), li.Interpreter(model)
    expected = oracle.run_sequence(model, [ONES] * 3)
    assert_same(expected[2], [[13, 23]])
    for _ in range(2):
        for outputs in expected:
            assert_same(interpreter.run(ONES), outputs)
        interpreter.reset()
    assert_same(other.run(ONES), expected[0])


@pytest.mark.parametrize("name", ["wake_vad_int8", "dtln_int8", "keyword_svdf_taps_int8"])
def test_state_never_leaks_between_independent_runs(name):
    case = corpus.Case(name)
    model = li.load(case.model_path)
    interpreter = li.Interpreter(model)
    for _ in range(2):
        for inputs in case.inputs:
            li.run(model, inputs)
        case.check(0, li.run(model, case.inputs[0]))
        case.check_interpreter(interpreter)
        interpreter.reset()


def test_every_kind_of_run_shares_the_state_and_a_profile_leaves_it_alone():
    interpreter = li.Interpreter(running_sum())
    interpreter.run(ONES)
    interpreter.run(ONES, float_io=True)
    assert interpreter.trace(ONES)["total"].tolist() == [3, 3]
    interpreter.profile(ONES, repeats=2)
    assert_same(interpreter.run(ONES), [[4, 4]])


def test_a_read_keeps_its_value_after_an_assignment():
    def main(g, x):
        g.call_once(1)
        before = g.read("v", (2,), "int32")
        g.assign("v", g("NEG", x))
        return g("ADD", before, g.read("v", (2,), "int32")), before

    model = module(graph(main, port((2,), "int32")), graph(lambda g: g.assign("v", [5, 6])))
    interpreter = li.Interpreter(model)
    assert_same(interpreter.run(ONES), [[4, 5], [5, 6]])
    assert_same(interpreter.run(2 * ONES), [[-3, -3], [-1, -1]])


def test_a_variable_may_change_its_shape():
    def main(g, x):
        g.call_once(1)
        history = g("CONCATENATION", g.read("v", (1,), "int32"), x, axis=0)
        g.assign("v", history)
        return history

    model = module(graph(main, port((-1,), "int32")), graph(lambda g: g.assign("v", [9])))
    interpreter = li.Interpreter(model)
    for _ in range(2):
        assert_same(interpreter.run(ONES[:0]), [[9]])
        interpreter.run(ONES)[0][...] = 0
        assert_same(interpreter.run(ONES[:0]), [[9, 1, 1]])
        assert_same(li.run(model, ONES), [[9, 1, 1]])
        interpreter.reset()


def test_a_loop_updates_a_variable_that_was_read_before_it():
    def main(g, n):
        g.call_once(3)
        before = g.read("v", (), "int32")
        g.loop(n, graphs=(1, 2))
        return before, g.read("v", (), "int32")

    def body(g, n):
        g.assign("v", g("ADD", g.read("v", (), "int32"), n))
        return g("SUB", n, 1)

    count = port((), "int32")
    test = subgraph(lambda g, n: g("GREATER", n, 0, out="bool"), count)
    model = module(
        graph(main, count), test, subgraph(body, count), graph(lambda g: g.assign("v", 0))
    )
    interpreter = li.Interpreter(model)
    assert_same(interpreter.run(np.int32(4)), [0, 10])
    assert_same(interpreter.run(np.int32(2)), [10, 13])


def test_signatures_share_variables():
    model = module(
        graph(lambda g, x: g.assign("v", x), port((2,), "int32")),
        graph(lambda g: g.read("v", (2,), "int32")),
        signatures=[Signature("put", 0, (("value", 0),), ()), Signature("get", 1, (), ())],
    )
    interpreter, x = li.Interpreter(model.to_bytes("tflite"), signature="get"), ONES.copy()
    assert interpreter.run({"value": x}, signature="put") == []
    x += 1
    assert_same(interpreter.run([]), ONES)
    interpreter.reset()
    with pytest.raises(li.ModelError, match="has not been assigned"):
        interpreter.run({})


def test_a_variable_is_read_as_the_dtype_that_it_holds():
    def build(g, x):
        g.assign("v", x)
        return g.read("v", (2,), "float32")

    with pytest.raises(li.ModelError, match="a variable of int32 as float32"):
        li.run(simple(build, port((2,), "int32")), ONES)


def test_a_failed_run_keeps_the_state_or_asks_for_a_reset():
    def main(g, early, late):
        g.call_once(1)
        step = g("GATHER", [1], early)
        g.assign("v", g("ADD", g.read("v", (), "int32"), step))
        return g("MUL", g.read("v", (), "int32"), g("GATHER", [1], late))

    indices = port((), "int32"), port((), "int32")
    model = module(graph(main, *indices), graph(lambda g: g.assign("v", 0)))
    interpreter, good, bad = li.Interpreter(model), np.int32(0), np.int32(5)
    interpreter.run([good, good])
    for inputs in ([good], [good, ONES], [bad, good]):
        with pytest.raises(li.InputError):
            interpreter.run(inputs)
    assert_same(interpreter.run([good, good]), [2])

    for run in (interpreter.run, lambda inputs: li.run(model, inputs)):
        with pytest.raises(li.InputError, match="GATHER"):
            run([good, bad])
    for run in (interpreter.run, interpreter.trace):
        with pytest.raises(li.InputError, match=r"call reset\(\)"):
            run([good, good])
    interpreter.reset()
    assert_same(interpreter.run([good, good]), [1])
    assert_same(li.run(model, [good, good]), [1])
