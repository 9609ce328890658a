import numpy as np
import pytest

import luci_interp as li
from luci_interp.passes import FoldFloatPass, LayerInfo
from tests.quantizer.helpers import float_cases, ops, ranges
from tests.support import checks, corpus

TO_NHWC, TO_NCHW = [0, 2, 3, 1], [0, 3, 1, 2]


class Net(li.GraphBuilder):
    def __init__(self):
        super().__init__()
        self.rng = np.random.default_rng(0)
        # Equal sizes, so that a wrong axis gives wrong values and no error.
        self.x = self.input("x", (1, 4, 4, 4), "float32")

    def values(self, *shape):
        return self.constant(
            self.rng.uniform(0.5, 1, shape).astype("f")
            * self.rng.choice([-1, 1], shape).astype("f")
        )

    def conv(self, x, weights=None, **options):
        weights = self.values(4, 1, 1, 4) if weights is None else weights
        return self.conv_2d(x, weights, self.values(4), **options)

    def torch_conv(self, x, name=None):
        return self.transpose(self.conv(self.transpose(x, TO_NHWC), name=name), TO_NCHW)


def folded(g, *outputs):
    """Also checks that values, names and ranges are those of the original."""
    x = np.random.default_rng(1).standard_normal((1, 4, 4, 4)).astype(np.float32)
    original = g.build(list(outputs))
    model = li.calibrate(original, [x])
    FoldFloatPass().run(model)
    assert not FoldFloatPass().run(model)
    checks.assert_same(li.run(model.to_bytes(), x), li.run(original, x), atol=1e-4)
    assert [t.name for t in model.outputs] == [t.name for t in original.outputs]
    for name, bounds in ranges(li.calibrate(model, [x])).items():
        assert ranges(model)[name] == pytest.approx(bounds, abs=1e-4)
    return model


def test_batch_norm_and_transposes_leave_only_convolutions():
    g = Net()
    x = g.mul(g.torch_conv(g.x), g.values(1, 4, 1, 1))
    x = g.add(x, g.values(4, 1, 1), activation="relu")
    y = g.relu6(g.add(g.torch_conv(g.pad(x, [[0, 0]] * 4)), x))
    assert ops(folded(g, y)) == ["TRANSPOSE", "CONV_2D", "PAD", "CONV_2D", "ADD", "TRANSPOSE"]


@pytest.mark.parametrize(
    "between",
    [
        lambda g, x: g.pad(x, [[0, 0], [0, 0], [1, 0], [0, 2]]),
        lambda g, x: g.slice(x, [0, 0, 1, 0], [1, 4, 2, 3]),
        lambda g, x: g.concatenation([x, g.tanh(x), g.values(1, 4, 1, 4)], axis=-2),
        lambda g, x: g.mul(x, g.mean(x, [2, -1], keep_dims=True)),
        lambda g, x: g.mul(x, g.reshape(g.mean(x, [2, 3]), [1, 4, 1, 1])),
        lambda g, x: g.sub(g.values(4), x),
        lambda g, x: g.prelu(x, g.values(4, 1, 1)),
    ],
)
def test_transposes_cancel_across(between):
    g = Net()
    y = g.torch_conv(between(g, g.torch_conv(g.x)))
    model = folded(g, y)
    assert sum(n.op == "TRANSPOSE" and np.prod(n.outputs[0].shape) > 4 for n in model.nodes) == 2


def test_outputs_in_either_layout():
    g = Net()
    x = g.tanh(g.torch_conv(g.x))
    back = g.transpose(x, TO_NHWC)
    same = g.transpose(g.transpose(g.x, TO_NHWC), TO_NCHW)
    folded(g, x, back, back, g.transpose(x, TO_NHWC), same, g.sum(x, [2]), g.softmax(x))


@pytest.mark.parametrize(
    "layer",
    [
        lambda g: g.conv(g.x),
        lambda g: g.depthwise_conv_2d(g.x, g.values(1, 3, 3, 4)),
        lambda g: g.transpose_conv([1, 4, 4, 4], g.values(4, 1, 1, 4), g.x),
        lambda g: g.fully_connected(g.x, g.values(4, 4), keep_num_dims=True),
    ],
)
def test_arithmetic_with_constants_is_merged(layer):
    g = Net()
    x = g.div(g.sub(g.values(4), g.mul(g.values(4), layer(g))), 3.0)
    assert len(ops(folded(g, g.sub(g.add(x, g.values(1, 1, 4)), 1.0)))) == 1


@pytest.mark.parametrize(
    "outputs",
    [
        lambda g: [g.mul(g.conv(g.x, activation="relu"), g.values(4))],
        lambda g: [g.mul(g.conv(g.x), g.values(4, 1))],
        lambda g: [g.mul(g.conv(g.x), g.values(1, 1, 1, 1, 4))],
        lambda g: [x := g.conv(g.x), g.mul(x, g.values(4))],
        lambda g: [g.mul(x := g.conv(g.x), x)],
        lambda g: [g.div(g.values(4), g.exp(g.x))],
    ],
)
def test_what_cannot_be_merged_stays(outputs):
    g = Net()
    assert len(ops(folded(g, *outputs(g)))) == 2


def test_shared_weights_are_scaled_for_one_layer_only():
    g = Net()
    weights = g.values(4, 1, 1, 4)
    assert ops(folded(g, g.conv(g.mul(g.conv(g.x, weights), 2.0), weights))) == ["CONV_2D"] * 2


def test_layers_keep_their_dtype_under_a_new_name():
    g = Net()
    model = g.build([g.torch_conv(g.mul(g.torch_conv(g.x, "first"), g.values(4, 1, 1), name="bn"))])
    for name in ("first", "bn"):
        layers = [LayerInfo(name, "int16")]
        quantized = li.quantize_model(model, np.ones((1, 4, 4, 4)), layers_info=layers)
        dtypes = [node.outputs[0].type.dtype for node in quantized.nodes if node.op == "CONV_2D"]
        assert dtypes == ["int16", "int8"]


@pytest.mark.parametrize("name", float_cases())
def test_folded_corpus_models_give_the_expected_outputs(name):
    case = corpus.Case(name)
    model = li.load(case.model_path)
    FoldFloatPass().run(model)
    case.check_interpreter(li.Interpreter(model))
