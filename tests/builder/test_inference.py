"""What the builder knows of a half-built graph, and what it does about contradictions."""

import itertools

import numpy as np
import pytest

import luci_interp as li
from tests.support.checks import assert_outputs

FLOAT = li.TypeInfo("float32")
UINT8 = li.TypeInfo("uint8", 0.5, 3)


def known(value):
    return value.shape, value.type


def test_results_are_known_at_once(g):
    x = g.input("x", (None, 9, 9, 3), "float32")
    y = g.conv_2d(x, np.ones((5, 3, 3, 3)), np.ones(5), padding="valid", stride_h=2, stride_w=3)
    assert known(y) == ((None, 4, 3, 5), FLOAT)
    q = g.quantize(y, UINT8)
    assert known(g.transpose(q, [0, 3, 1, 2])) == ((None, 5, 4, 3), UINT8)
    assert g.softmax(q).type == li.TypeInfo("uint8", 1 / 256, 0)
    assert known(g.less(y, 0)) == ((None, 4, 3, 5), li.TypeInfo("bool"))


def test_the_unknown_stays_unknown(g):
    free = g.input("free")
    assert known(g.relu(free)) == known(free) == (None, None)
    assert known(g.batch_flatten(free)) == ((None, None), None)
    assert known(g.quantize(free, UINT8)) == (None, UINT8)
    assert known(g.relu(g.input("shaped", (2, -1)))) == ((2, None), None)
    assert known(free) == (None, None)


def test_a_later_declaration_reaches_all_that_was_computed(g):
    x = g.input("x")
    y = g.batch_flatten(g.relu(x))
    g.declare(x, shape=(None, 2, None))
    g.declare(x, shape=(4, None, 3), type=UINT8)
    assert (x.shape, known(y)) == ((4, 2, 3), ((4, 6), UINT8))
    assert_outputs(g.build(y), np.ones((4, 2, 3), np.uint8), [np.full((4, 6), 3).astype(np.uint8)])


def test_an_input_takes_the_only_type_that_fits(g):
    plain, scaled = g.input("plain", (2,)), g.input("scaled", (2,))
    g.add(g.input("x", (2,), "float32"), plain)
    g.add(g.input("q", (2,), UINT8), scaled, type=UINT8)
    assert (plain.type, scaled.type) == (FLOAT, None)


@pytest.mark.parametrize(("batch", "inferred"), [(2, (4, 3)), (None, (None, None))])
def test_sizes_that_are_computed_from_shapes(g, batch, inferred):
    x = g.input("x", (batch, 6), "float32")
    rows, columns = g.unpack(g.shape(x))
    y = g.reshape(x, g.pack([g.mul(rows, 2), g.floor_div(columns, 2)]))
    assert y.shape == inferred
    assert g.build(y).outputs[0].shape == (2 * (batch or 1), 3)
    assert_outputs(g.build(y), np.ones((2, 6)), np.ones((4, 3), np.float32))


def test_a_shape_that_depends_on_values_can_be_declared(g):
    x, sizes = g.input("x", (6,), "float32"), g.input("sizes", (2,), "int32")
    y = g.reshape(x, sizes)
    z = g.neg(y)
    g.declare(y, shape=(None, 3))
    assert z.shape == (None, 3)
    inputs = [np.arange(6), np.array([2, 3], np.int32)]
    assert_outputs(g.build(z), inputs, [[[0, -1, -2], [-3, -4, -5]]])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda g, x: g.add(x, np.ones(4), name="y"), li.ModelError, "ADD node 'y'.*broadcast"),
        (lambda g, x: g.add(x, g.cast(x, "int32")), li.UnsupportedError, "float32, int32"),
        (lambda g, x: g.reshape(x, [4, -1], name="y"), li.ModelError, "RESHAPE node 'y'"),
        (lambda g, x: g.relu(x, type="int32", name="y"), li.UnsupportedError, "float32 -> int32"),
        (lambda g, x: g.relu(x, name="x"), li.ModelError, "already has a tensor named 'x'"),
        (lambda g, x: g.declare(x, shape=(2, 4)), li.ModelError, r"both shape \(2, 3\) and"),
        (lambda g, x: g.declare(x, type="int8"), li.ModelError, "cannot be both"),
        (
            lambda g, x: g.quantize(x, li.TypeInfo("int8", [1, 2], axis=1), name="y"),
            li.QuantizationError,
            "2 scales do not fit axis 1",
        ),
        (
            lambda g, x: g.mul(*[g.quantize(x, UINT8)] * 2, name="y"),
            li.QuantizationError,
            r"MUL node 'y': the scale of its result .* type=TypeInfo\('uint8', scale, zero_point\)",
        ),
    ],
)
def test_a_contradiction_raises_at_the_call_and_leaves_no_trace(g, call, error, message):
    x = g.input("x", (2, 3), "float32")
    with pytest.raises(error, match=message):
        call(g, x)
    model = g.build(g.neg(x, name="y"))
    assert [(t.name, t.shape) for t in model.tensors] == [("x", (2, 3)), ("y", (2, 3))]


def test_a_declaration_that_contradicts_earlier_calls_is_taken_back(g):
    x = g.input("x", type="float32")
    first = g.relu(x)
    last = g.add(first, np.ones(3), name="sum")
    with pytest.raises(li.ModelError, match=r"ADD node 'sum': shapes \(4,\) and \(3,\)"):
        g.declare(x, shape=(4,))
    assert (x.shape, first.shape) == (None, None)
    g.declare(x, shape=(1,))
    assert last.shape == (3,)


def test_build_names_what_is_still_unknown(g):
    x = g.input("x")
    y = g.relu(x)
    with pytest.raises(li.ModelError, match="the shape and type of input 'x'"):
        g.build(y)
    g.declare(x, type="float32")
    with pytest.raises(li.ModelError, match="the shape of input 'x'"):
        g.build(y)


def test_dynamic_axes_store_the_smallest_sizes_that_fit(g):
    x = g.input("x", (None, None, None, 1), "float32")
    y = g.reshape(g.neg(x), [-1, 9])
    model = li.load(g.build(y).to_bytes())
    assert [(t.shape, t.shape_signature) for t in model.inputs + model.outputs] == [
        ((1, 3, 3, 1), (-1, -1, -1, 1)),
        ((1, 9), (-1, 9)),
    ]
    assert_outputs(model, np.ones((2, 1, 9, 1)), [-np.ones((2, 9), np.float32)])


def test_a_float_decides_the_type_of_its_neighbour(g):
    x = g.input("x", (2,))
    assert g.add(x, 0.5).type == x.type == FLOAT


def test_an_integer_does_not_decide_the_type_of_its_neighbour(g):
    x = g.input("x", (2,))
    y = g.add(x, 1)
    assert (x.type, known(y)) == (None, ((2,), None))
    g.declare(x, type="float32")
    assert_outputs(g.build(y), np.array([0.5, 2]), [[1.5, 3]])


def gru(g, x, state):
    return g.gru(x, np.ones((9, 2)), None, np.ones((9, 3)), None, state)


def diagonal_lstm(g, x, projection):
    weights, vectors, states = [np.ones((3, 2))] * 4, [np.ones(3)] * 4, [np.ones((1, 3))] * 2
    return g.lstm(x, *weights, *vectors, None, None, None, *vectors, projection, None, *states)


@pytest.mark.parametrize(
    ("call", "shapes"),
    [
        (gru, [(5, 1, 2), (1, 3)]),
        (gru, [(4, 5, 2), (4, 3)]),
        (diagonal_lstm, [(1, 2), (3, 3)]),
        (lambda g, c, x: g.select(g.less(c, 0.0), x, x), [(1,), ()]),
        (lambda g, c, x: g.select(g.less(c, 0.0), x, x), [(1, 1), (1,)]),
        (lambda g, c, x: g.select(g.less(c, 0.0), x, x), [(2,), (2, 3)]),
        (lambda g, x, table: g.rope(x, table, table), [(1, 1, 4), (1, 4)]),
        (lambda g, x, weights: g.fully_connected(x, weights), [(2, 6), (5, 3)]),
        (lambda g, x: g.reshape(x, [0, 2, -1]), [(0, 6)]),
    ],
)
def test_hiding_sizes_neither_raises_nor_gives_wrong_ones(call, shapes):
    def result(shapes):
        g = li.GraphBuilder()
        return call(g, *(g.input(f"x{i}", shape, FLOAT) for i, shape in enumerate(shapes))).shape

    whole = result(shapes)
    blurred = [itertools.product(*((size, None) for size in shape)) for shape in shapes]
    for partial in map(result, itertools.product(*blurred)):
        assert all(stated in (None, size) for stated, size in zip(partial, whole, strict=True))
