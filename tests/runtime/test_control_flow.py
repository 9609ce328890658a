import numpy as np
import pytest

import luci_interp as li
from tests.support import oracle
from tests.support.checks import assert_outputs, assert_same
from tests.support.graphs import counting_loop, graph, module, port, subgraph

FLAG, COUNT, VECTOR = port((), "bool"), port((), "int32"), port((-1,))
X = np.float32([1, 2, 3])


def either(then, otherwise):
    return module(
        subgraph(lambda g, flag, x: g.branch(flag, x, graphs=(1, 2), out=[x]), FLAG, VECTOR),
        subgraph(then, VECTOR),
        subgraph(otherwise, VECTOR),
    )


def repeated(body, *ports):
    """Takes a count and values, and passes the values through `body` that many times."""
    return module(
        subgraph(lambda g, *values: g.loop(*values, graphs=(1, 2))[1:], COUNT, *ports),
        subgraph(lambda g, n, *_: g("GREATER", n, 0, out="bool"), COUNT, *ports),
        subgraph(lambda g, n, *values: (g("SUB", n, 1), *body(g, *values)), COUNT, *ports),
    )


def check(model, inputs, expected):
    """The native steps, the node-by-node driver and a saved copy all give `expected`."""
    assert_outputs(model, inputs, expected)
    assert_same(li.run(model.to_bytes(), inputs), expected)
    traced = li.Interpreter(model).trace(inputs)
    assert_same([traced[tensor.name] for tensor in model.outputs], expected)


@pytest.mark.parametrize("flag", [True, False])
def test_if(flag):
    model = either(lambda g, x: g("MUL", x, x), lambda g, x: x)
    check(model, [flag, X], X * X if flag else X)
    assert_same(oracle.run(model, [np.array(flag), X[1:2]]), li.run(model, [flag, X[1:2]]))


def test_if_with_branches_of_different_shapes():
    model = either(lambda g, x: g("CONCATENATION", x, x, axis=0), lambda g, x: g("NEG", x))
    interpreter = li.Interpreter(model)
    for flag in (True, False, True):
        assert_same(interpreter.run([flag, X]), np.tile(X, 2) if flag else -X)


def test_a_fault_in_a_branch_shows_only_if_it_is_taken():
    interpreter = li.Interpreter(either(lambda g, x: g("RESHAPE", x, [1]), lambda g, x: x))
    assert_same(interpreter.run([False, X]), X)
    with pytest.raises(li.ModelError, match=r"IF node.*RESHAPE node"):
        interpreter.run([True, X])


@pytest.mark.parametrize("count", [0, 1, 2, 5])
def test_while(count):
    model, inputs = counting_loop((3,)), [np.array(count, np.int32), X]
    check(model, inputs, X + count)
    assert_same(oracle.run(model, inputs), X + count)


@pytest.mark.parametrize("count", range(4))
def test_while_with_values_that_swap_stay_or_repeat(count):
    def body(g, a, b, fixed, copy):
        total = g("ADD", g("ADD", a, b), fixed)
        return b, total, fixed, total

    values = [X, 2 * X, 10 * X, 0 * X]
    inputs = [np.int32(count), *values]
    for _ in range(count):
        a, b, fixed, _ = values
        values = [b, a + b + fixed, fixed, a + b + fixed]
    check(repeated(body, *[VECTOR] * 4), inputs, values)


@pytest.mark.parametrize("count", [0, 1, 20])
def test_while_whose_value_grows(count):
    model = repeated(lambda g, x: [g("CONCATENATION", x, [7.0], axis=0)], VECTOR)
    check(model, [np.int32(count), X], np.float32([*X, *[7] * count]))


def test_while_whose_counter_decides_a_slice():
    def body(g, index, x, total):
        following = g("ADD", index, 1)
        return following, x, g("ADD", total, g("STRIDED_SLICE", x, index, following, [1]))

    model = repeated(body, port((1,), "int32"), VECTOR, port((1,)))
    check(model, [np.int32(3), np.int32([0]), X, np.float32([0])], [[3], X, [6]])


def test_a_branch_inside_a_loop_inside_a_branch():
    def collatz(g, n, steps):
        is_even = g("EQUAL", g("FLOOR_MOD", n, 2), 0, out="bool")
        return *g.branch(is_even, n, graphs=(5, 6), out=[n]), g("ADD", steps, 1)

    model = module(
        subgraph(lambda g, flag, n: g.branch(flag, n, graphs=(1, 2), out=[n]), FLAG, COUNT),
        subgraph(lambda g, n: g.loop(n, 0, graphs=(3, 4))[1], COUNT),
        subgraph(lambda g, n: n, COUNT),
        subgraph(lambda g, n, steps: g("GREATER", n, 1, out="bool"), COUNT, COUNT),
        subgraph(collatz, COUNT, COUNT),
        subgraph(lambda g, n: g("FLOOR_DIV", n, 2), COUNT),
        subgraph(lambda g, n: g("ADD", g("MUL", n, 3), 1), COUNT),
    )
    check(model, [True, np.int32(27)], [111])
    check(model, [False, np.int32(27)], [27])
    assert [row.kernel for row in li.Interpreter(model).profile([True, np.int32(6)])] == ["if"]


def test_subgraphs_must_take_what_their_caller_gives():
    main = graph(lambda g, flag, x: g.branch(flag, x, graphs=(1, 1), out=[x]), FLAG, VECTOR)
    with pytest.raises(li.ModelError, match=r"subgraph 1 must be \(float32\), not \(int32\)"):
        li.Interpreter(module(main, subgraph(lambda g, n: n, COUNT)))


def test_a_condition_is_one_value():
    main = graph(lambda g, flags: g.branch(flags, graphs=(1, 1), out=[]), port((2,), "bool"))
    with pytest.raises(li.ModelError, match="condition must be one value"):
        li.run(module(main, graph(lambda g: None)), np.ones(2, bool))
