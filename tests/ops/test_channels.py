"""Values with a scale per channel keep their meaning when they move, or the move is refused."""

import pytest

import luci_interp as li
from tests.support import models
from tests.support.checks import assert_outputs

# With equal sizes, the number of scales fits every axis.
SHAPE = (2, 2, 2)
TYPE = li.TypeInfo("int8", [0.5, 4], [1, -3], axis=1)

KEEPING = {
    "transpose": lambda g, x: g.transpose(x, [1, 2, 0]),
    "expand_dims": lambda g, x: g.expand_dims(x, 0),
    "reshape": lambda g, x: g.reshape(g.tile(x, [2, 1, 1]), [2, 2, 2, 2]),
    "reverse": lambda g, x: g.reverse_v2(x, [0, 2]),
    "slice": lambda g, x: g.strided_slice(x, [1], [2], [1]),
    "broadcast": lambda g, x: g.broadcast_to(x, [2, 2, 2, 2]),
    "gather_before": lambda g, x: g.gather(x, [[0, 1], [1, 1]]),
    "gather_after": lambda g, x: g.gather(x, [[0, 1], [1, 1]], axis=2),
    "gather_nd": lambda g, x: g.gather_nd(x, [1]),
    "pack": lambda g, x: g.pack([x, x], axis=1),
    "unpack": lambda g, x: g.unpack(x)[1],
    "concatenation": lambda g, x: g.concatenation([x, x], axis=2),
}
MIXING = {
    "reshape": lambda g, x: g.reshape(x, [4, 2]),
    "reverse": lambda g, x: g.reverse_v2(x, [1]),
    "reverse_sequence": lambda g, x: g.reverse_sequence(x, [2, 2], seq_dim=1),
    "slice": lambda g, x: g.strided_slice(x, [0, 0], [0, 0], [1, -1], begin_mask=3, end_mask=3),
    "unpack": lambda g, x: g.unpack(x, axis=1),
    "space_to_batch": lambda g, x: g.space_to_batch_nd(x, [2], [[1, 1]]),
    "reduce": lambda g, x: g.reduce_max(x, [1]),
}


@pytest.mark.parametrize("name", KEEPING)
def test_the_scales_follow_their_channels(rng, name):
    g, move = li.GraphBuilder(), KEEPING[name]
    x, values = g.input("x", SHAPE, TYPE), models.random_array(rng, SHAPE, TYPE)
    expected = li.run(g.build(move(g, g.dequantize(x))), values)
    assert_outputs(g.build(g.dequantize(move(g, x))), values, expected)


@pytest.mark.parametrize("name", MIXING)
def test_a_move_that_mixes_channels_is_refused(name):
    g = li.GraphBuilder()
    with pytest.raises(li.LuciError, match=r"scale|channels"):
        MIXING[name](g, g.input("x", SHAPE, TYPE))


def test_a_stated_axis_must_be_the_one_that_the_channels_move_to():
    g = li.GraphBuilder()
    model = g.build(g.expand_dims(g.input("x", SHAPE, TYPE), 0, name="y"))
    model.set_type("y", TYPE)
    with pytest.raises(li.ModelError, match="must run along axis 2, not 1"):
        li.Interpreter(model)


def test_the_axis_is_unknown_while_the_shape_is():
    g = li.GraphBuilder()
    x = g.input("x", type=TYPE)
    y = g.expand_dims(x, 0)
    assert y.type is None
    g.declare(x, shape=SHAPE)
    assert y.type == TYPE.replace(axis=2)
