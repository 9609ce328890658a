"""The arguments of the builder's methods, and the model that `build` makes."""

import numpy as np
import pytest

import luci_interp as li
from tests.support.checks import assert_matches_oracle, assert_outputs

SUMS = li.TypeInfo("int32", 0.01)
INT8 = li.TypeInfo("int8", 0.5, -1)


@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        (1, "int32"),
        ([2**40], "int64"),
        ([[0.5, 1]], "float32"),
        (True, "bool"),
        (np.ones(2), "float32"),
        (np.arange(2), "int64"),
        (np.arange(6, dtype=">i2")[::2], "int16"),
        (np.float16(2), "float16"),
    ],
)
def test_the_dtype_of_a_constant(g, values, dtype):
    assert_outputs(g.build(g.constant(values)), [], [np.array(values, dtype)])


@pytest.mark.parametrize("dtype", ["float32", "int32", "int64"])
def test_python_numbers_take_the_type_of_their_neighbours(g, dtype):
    model = g.build(g.mul(g.sub(10, g.input("x", (2,), dtype)), [2, 3]))
    assert_outputs(model, np.array([1, 2], dtype), [np.array([18, 24], dtype)])


def test_a_constant_is_a_copy(g):
    values = np.array([1, 2], np.int8)
    model = g.build(g.dequantize(g.constant(values, INT8)))
    values[:] = 0
    assert_outputs(model, [], [[1, 1.5]])


def test_counts_follow_from_the_operands(g):
    x = g.input("x", (2, 3), "int32")
    left, right = g.split_v(x, [1, 2], 1, name="part")
    model = g.build([left, g.pack(g.unpack(right, axis=-1)[::-1])])
    assert (left.name, right.name) == ("part", "part:1")
    x = np.arange(6, dtype=np.int32).reshape(2, 3)
    assert_outputs(model, x, [[[0], [3]], [[2, 5], [1, 4]]])
    assert_matches_oracle(model, x)


@pytest.mark.parametrize(
    "call",
    [
        lambda g, x: g.transpose(x, np.array([0, 3, 1, 2])),
        lambda g, x: g.mean(x, np.array([1])),
        lambda g, x: g.reshape(x, new_shape=[2, -1]),
        lambda g, x: g.arg_max(x, 1, type="int32"),
        lambda g, x: g.shape(x, type="int64"),
        lambda g, x: g.select_v2(g.less(x, 0), 1, 0.5),
        lambda g, x: g.one_hot(g.arg_max(x, 3), 3, 1.0, 0),
        lambda g, x: g.add(x, x, activation=None),
        lambda g, x: g.fill(g.shape(x), 1.5),
        lambda g, x: g.reverse_v2(x, 1),
        lambda g, x: g.slice(g.tile(g.reshape(x, -1), 2), 3, 30),
    ],
)
def test_tflite_reads_a_short_call_as_it_was_meant(g, rng, call):
    model = g.build(call(g, g.input("x", (1, 3, 4, 2), "float32")))
    assert_matches_oracle(model, rng.normal(size=(1, 3, 4, 2)).astype(np.float32), atol=1e-6)


def test_the_depth_multiplier_follows_from_the_weights(g):
    y = g.depthwise_conv_2d(g.input("x", (1, 3, 3, 2), "float32"), np.ones((1, 1, 1, 6)))
    assert g.build(y).nodes[0].operator.depth_multiplier == 3


def test_options_are_what_a_file_gives_back(g):
    x = g.input("x", (1, 1, 3), "float32")
    y = g.softmax(g.squeeze(x, squeeze_dims=np.array([0])), beta=0.1)
    model = g.build(g.add(y, y, activation="RELU6"))
    reloaded = li.load(model.to_bytes())
    assert [repr(n.operator) for n in reloaded.nodes] == [repr(n.operator) for n in model.nodes]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda g, x: g.constant([0.5], INT8), li.InputError, r"quantize\(values, type\)"),
        (lambda g, x: g.constant([8], "int4"), li.InputError, "8 to 8 do not fit int4"),
        (lambda g, x: g.constant([[1], [1, 2]]), li.InputError, "or numbers"),
        (lambda g, x: g.constant([1], shape=(2,)), li.InputError, "sparse constant"),
        (lambda g, x: g.constant([1], "string"), li.UnsupportedError, "dtype 'string'"),
        (lambda g, x: g.input("y", 3), li.InputError, "a shape is a tuple"),
        (lambda g, x: g.input("y", (1, -2)), li.InputError, "a shape is a tuple"),
        (lambda g, x: g.input((1, 2)), li.InputError, "a name must be a string"),
        (lambda g, x: g.variable((None,), "float32"), li.InputError, "whole shape"),
        (lambda g, x: g.relu("x"), li.InputError, "RELU: expected a value"),
        (lambda g, x: g.relu(None), li.ModelError, "is missing"),
        (lambda g, x: g.relu([x]), li.InputError, "RELU: expected a value"),
        (lambda g, x: g.relu(li.GraphBuilder().constant(1.0)), li.ModelError, "another"),
        (lambda g, x: g.concatenation(x), li.InputError, "must be a list"),
        (lambda g, x: g.concatenation([x], axis=0.5), li.InputError, "axis must be an integer"),
        (lambda g, x: g.concatenation([x], axis=2**31), li.InputError, "fits int32"),
        (lambda g, x: g.softmax(x, beta="1"), li.InputError, "beta must be a number"),
        (lambda g, x: g.add(x, x, activation="gelu"), li.ModelError, "not one of"),
        (lambda g, x: g.softmax(x, axis=0), TypeError, r"softmax\(input, beta, type, name\)"),
        (lambda g, x: g.unpack(x, type=["float32"] * 3), li.ModelError, "2 results, but 3 types"),
        (lambda g, x: g.unpack(g.input("y")), li.InputError, "num does not follow"),
        (lambda g, x: g.shape(x, out_type="int32", type="int64"), li.InputError, "but type is"),
        (lambda g, x: g.maximum(g.quantize(x, INT8), 0), li.QuantizationError, "as b have no"),
        (lambda g, x: g.less(g.quantize(x, INT8), 0.5), li.QuantizationError, "as b have no"),
        (lambda g, x: g.add(g.quantize(x, SUMS), 1), li.QuantizationError, "as b have no"),
        (lambda g, x: g.neg(g.quantize(x, SUMS)), li.QuantizationError, "scale of its result"),
        (lambda g, x: g.sum(g.quantize(x, SUMS), 0), li.QuantizationError, "scale of its result"),
        (lambda g, x: g.constant([1j], "float32"), li.InputError, "cannot hold complex"),
        (
            lambda g, x: g.depthwise_conv_2d(
                g.reshape(x, [1, 1, 1, 2]), np.ones((1, 1, 1, 4)), depth_multiplier=3
            ),
            li.ModelError,
            "depth_multiplier is 3, but .* give 2",
        ),
        (lambda g, x: bool(x), TypeError, "branch with if_"),
        (lambda g, x: g.build("x"), li.InputError, "outputs must be values"),
        (lambda g, x: g.build(x, inputs=[]), li.ModelError, "'x', which is not among the inputs"),
        (lambda g, x: g.build(x, inputs=[g.neg(x)]), li.ModelError, "that `input` made"),
    ],
)
def test_bad_arguments(g, call, error, message):
    with pytest.raises(error, match=message):
        call(g, g.input("x", (2,), "float32"))


def test_indices_and_sizes_need_no_scale_beside_quantized_int32(g):
    x = g.input("x", (2, 3), SUMS)
    results = g.rank(x), g.shape(x), g.arg_max(x, 1, output_type="int32"), g.topk_v2(x, 1)[1]
    assert {value.type for value in results} == {li.TypeInfo("int32")}
    assert g.gather(x, [1]).type == g.add(x, x, type=SUMS).type == SUMS


def test_a_chosen_name_wins_over_a_default_one(g):
    x = g.input("x", (2,), "float32")
    model = g.build(g.abs(g.neg(g.neg(x)), name="neg"))
    names = [tensor.name for tensor in model.tensors]
    assert (names[-1], len(set(names))) == ("neg", 4)


def test_build_drops_unused_calls_and_can_be_repeated(g):
    a, b = g.input("a", (1,), "float32"), g.input("b", (1,), "float32")
    negated, difference = g.neg(a), g.sub(a, b)
    assert [t.name for t in g.build(negated).inputs] == ["a", "b"]
    assert [node.op for node in g.build(negated).nodes] == ["NEG"]
    assert_outputs(g.build(negated, inputs=[a]), [[1]], [[-1]])
    assert_outputs(g.build([difference, a, a], inputs=[b, a]), [[1], [3]], [[2], [3], [3]])


def test_signatures(g):
    y = g.neg(g.input("x", (1,), "float32"), name="y")
    for model, key, alias in [
        (g.build({"minus": y}), "serving_default", "minus"),
        (g.build(y, signature="negate"), "negate", "y"),
    ]:
        (signature,) = li.load(model.to_bytes())._module.signatures
        assert signature == (key, 0, (("x", 0),), ((alias, 0),))


def test_a_recurrent_layer_keeps_its_state_in_a_variable(g, rng):
    x, state = g.input("x", (1, 3), "float32"), g.variable((1, 8), "float32")
    y = g.svdf(x, rng.normal(size=(2, 3)), rng.normal(size=(2, 4)), np.ones(2), state, rank=1)
    model, ones = g.build(y), np.ones((1, 3), np.float32)
    assert_matches_oracle(model, ones, atol=1e-5)
    interpreter = li.Interpreter(model)
    assert not np.allclose(interpreter.run(ones), interpreter.run(ones))
