import numpy as np
import pytest

import luci_interp as li
from luci_interp import passes
from luci_interp.passes import Context, LayerInfo
from tests.quantizer.helpers import SCHEMES, ops, ranges, small_cnn, sqnr, tensors

f32 = np.float32


def u8(scale, zero_point=0):
    return li.TypeInfo("uint8", scale, zero_point)


@pytest.fixture
def samples(rng):
    return rng.standard_normal((8, 1, 6, 6, 3)).astype(f32)


@pytest.fixture
def ranged(samples):
    return li.calibrate(small_cnn(), samples)


def quantized(ranged, **fields):
    model, context = li.Model(ranged._module), Context(**{"output_model_dtype": "uint8", **fields})
    assert passes.QuantizeWithMinMaxPass(context).run(model)
    assert not passes.QuantizedModelVerifier(context).run(model)
    return model


def test_a_changed_model_runs_no_stale_program(ranged, samples):
    assert li.run(ranged, samples[0])[0].dtype == f32
    rewrite = passes.QuantizeWithMinMaxPass(Context(input_types="float32"))
    assert rewrite.name == "QuantizeWithMinMaxPass"
    assert rewrite.run(ranged)
    assert li.run(ranged, samples[0])[0].dtype == np.int8
    assert not rewrite.run(ranged)


def test_input_and_output_types(ranged, samples):
    model = quantized(ranged, input_types=["float32"], output_types=["float32"])
    assert [node.name for node in (model.nodes[0], model.nodes[-1])] == [
        "x_Quantize",
        "y_Dequantize",
    ]
    assert (model.inputs[0].name, model.inputs[0].type.dtype) == ("x", "float32")
    np.testing.assert_array_equal(
        li.run(model, samples[0])[0], li.run(quantized(ranged), samples[0], float_io=True)[0]
    )
    model = quantized(ranged, input_types="int16", output_types=np.int16)
    assert model.inputs[0].type == li.TypeInfo("int16", abs(samples).max().item() / 32767, 0)
    assert model.outputs[0].type == li.TypeInfo("int16", 1 / 32767, 0)


@pytest.mark.parametrize("tf_style", [False, True])
def test_tf_style_maxpool(ranged, tf_style):
    found = tensors(quantized(ranged, TF_style_maxpool=tf_style))
    assert (found["pool"].type == found["conv"].type) == tf_style


def test_save_min_max(ranged):
    assert ranges(quantized(ranged)) == {}
    assert ranges(li.load(quantized(ranged, save_min_max=True).to_bytes())) == ranges(ranged)


@pytest.mark.parametrize(("dtype", "weights"), [("uint8", "int16"), ("int8", "int8")])
def test_mixed_precision(ranged, samples, dtype, weights):
    layers = [LayerInfo("conv", "int16"), LayerInfo("pool", "int16", "channel")]
    model = quantized(ranged, output_model_dtype=dtype, layers_info=layers)
    assert [node.name for node in model.nodes[:4]] == [
        "x_Quantize",
        "conv",
        "pool",
        "pool_Quantize",
    ]
    conv = model.nodes[1]
    assert [tensor.type.dtype for tensor in conv.inputs] == ["int16", weights, "int64"]
    assert sqnr(ranged, model, samples)[0] > 25


def test_a_layer_can_stay_float(ranged):
    model = quantized(ranged, layers_info=[LayerInfo("dense", "float32")])
    assert ops(model)[-4:] == ["DEQUANTIZE", "FULLY_CONNECTED", "QUANTIZE", "SOFTMAX"]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"layers_info": [LayerInfo("dens", "int16")]}, "no layer 'dens'; did you mean 'dense'"),
        ({"layers_info": [LayerInfo("dense", "int16")] * 2}, "named twice"),
        ({"layers_info": [LayerInfo("dense", "int8")]}, "in a model of uint8"),
        ({"layers_info": {"dense": "int16"}}, "list of LayerInfo"),
        ({"input_model_dtype": "uint8"}, "must be float32"),
        ({"output_model_dtype": "int32"}, "must be int8 or uint8 or int16"),
        ({"weight_dtype": "int8"}, "weight_dtype must be uint8"),
        ({"output_model_dtype": "int16", "granularity": "layer"}, "need the granularity 'channel'"),
        ({"input_types": ["uint8", "uint8"]}, "2 entries, but the model has 1"),
        ({"output_types": "int32"}, "output 'y' is float32"),
    ],
)
def test_bad_contexts(ranged, fields, message):
    with pytest.raises(li.QuantizationError, match=message):
        quantized(ranged, **fields)


def test_a_failed_pass_leaves_the_model_alone():
    model = small_cnn()
    before = model.to_bytes()
    with pytest.raises(li.QuantizationError, match="no recorded ranges"):
        passes.QuantizeWithMinMaxPass().run(model)
    assert model.to_bytes() == before


def test_forward_propagation_reaches_a_fixed_point():
    g = li.GraphBuilder()
    x = g.input("x", (1, 2, 2, 2), u8(0.5, 3))
    turned = g.transpose(g.reshape(x, [1, 2, 2, 2], type=u8(1)), [0, 2, 1, 3], type=u8(2))
    left, right = g.split(3, turned, num_splits=2, type=u8(3))
    model = g.build([left, g.max_pool_2d(right, filter_width=2, filter_height=2, type=u8(4))])
    assert passes.PropagateQParamForwardPass().run(model)
    assert [tensor.type for tensor in model.outputs] == [u8(0.5, 3), u8(4)]
    assert not passes.PropagateQParamForwardPass().run(model)
    assert passes.PropagateQParamForwardPass(TF_style_maxpool=True).run(model)
    assert model.outputs[1].type == u8(0.5, 3)


def test_propagation_keeps_biases_right():
    g = li.GraphBuilder()
    flat = g.reshape(g.input("x", (1,), u8(0.5)), [1, 1], type=u8(1))
    weights, bias = g.constant([[1]], u8(1)), g.constant([10], li.TypeInfo("int32", 1))
    model = g.build([g.fully_connected(flat, weights, bias, type=u8(1))])
    assert passes.PropagateQParamForwardPass().run(model)
    assert li.run(model, np.uint8([8]))[0].item() == 14


def test_backward_propagation_spares_tensors_with_other_readers():
    g = li.GraphBuilder()
    a, b = g.input("a", (1, 2), u8(1)), g.input("b", (2,), u8(2))
    parts = [g.reshape(a, [2], name="flat"), b, g.constant([4, 9], u8(3), name="c")]
    model = g.build([g.concatenation(parts, type=u8(0.5, 10)), b])
    assert passes.PropagateQParamBackwardPass().run(model)
    found = tensors(model)
    assert [found[name].type for name in ("a", "flat", "c")] == [u8(0.5, 10)] * 3
    assert (found["b"].type, found["c"].data.tolist()) == (u8(2), [34, 64])
    assert not passes.PropagateQParamBackwardPass().run(model)


def test_fixed_scales_pass():
    g = li.GraphBuilder()
    x = g.input("x", (2,), u8(0.1))
    model = g.build([g.tanh(x, type=u8(0.3)), g.floor(x, type=u8(2.5, 7))])
    assert passes.ApplyFixedScalesPass().run(model)
    assert [tensor.type for tensor in model.outputs] == [u8(1 / 128, 128), u8(3, 7)]
    assert not passes.ApplyFixedScalesPass().run(model)


def test_redundant_quantize():
    g = li.GraphBuilder()
    x = g.input("x", (1, 2), u8(1))
    there_and_back = g.quantize(g.quantize(x, li.TypeInfo("int16", 0.5)), u8(1))
    chained = g.quantize(g.quantize(x, u8(2)), u8(3))
    model = g.build([g.reshape(there_and_back, [2]), chained])
    assert passes.RemoveRedundantQuantizePass().run(model)
    assert sorted(ops(model)) == ["QUANTIZE", "RESHAPE"]
    assert [node.inputs[0].name for node in model.nodes] == ["x", "x"]
    assert not passes.RemoveRedundantQuantizePass().run(model)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("x", "the input's scale times the weights' scales"),
        ("flat", "the type of the result"),
        ("y", "the type that the operator fixes"),
        ("filter", "a scale for each index of axis 0"),
    ],
)
def test_the_verifier_names_a_forced_scale(ranged, name, message):
    model = quantized(ranged)
    assert passes.ForceQuantParamPass([name], [0.123], [1]).run(model)
    with pytest.raises(li.QuantizationError, match=message):
        passes.QuantizedModelVerifier(Context(output_model_dtype="uint8")).run(model)


def test_the_verifier_checks_dtypes(ranged):
    verifier = passes.QuantizedModelVerifier(Context(output_model_dtype="int16"))
    for model in (ranged, quantized(ranged)):
        with pytest.raises(li.QuantizationError, match=r"CONV_2D node 'conv'.*quantized int16"):
            verifier.run(model)


@pytest.mark.parametrize(("dtype", "least"), [("int8", 30), ("int16", 75)])
def test_weights_only(samples, dtype, least):
    model = small_cnn()
    assert passes.QuantizeWeightsPass(dtype).run(model)
    stored = {tensor.name: tensor.type for tensor in model.tensors if tensor.type.is_quantized}
    assert {name: (t.dtype, t.axis) for name, t in stored.items()} == dict.fromkeys(
        ("filter", "matrix"), (dtype, 0)
    )
    assert sqnr(small_cnn(), li.load(model.to_bytes()), samples)[0] > least
    assert not passes.QuantizeWeightsPass(dtype).run(model)


def test_int8_to_uint8(ranged, samples):
    signed, model = (quantized(ranged, output_model_dtype="int8") for _ in range(2))
    assert passes.RequantizePass().run(model)
    for old, new in zip(signed.tensors, model.tensors, strict=True):
        shift = 128 * (old.type.dtype == "int8")
        assert new.type.dtype != "int8"
        assert new.type.scales == old.type.scales
        assert new.type.zero_points == tuple(point + shift for point in old.type.zero_points)
        assert old.data is None or np.array_equal(new.data, old.data.astype(int) + shift)
    results = [li.run(m, samples[0], float_io=True)[0] for m in (signed, model)]
    np.testing.assert_allclose(*results, atol=1 / 256)
    assert not passes.RequantizePass().run(model)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_fake_quantization_follows_the_integer_model(ranged, samples, scheme):
    integer = li.quantize_model(ranged, **SCHEMES[scheme])
    model = li.Model(integer._module)
    assert passes.ConvertToFakeQuantizedModelPass().run(model)
    assert not passes.ConvertToFakeQuantizedModelPass().run(model)
    names = [node.name for node in model.nodes]
    assert names[:5] == [
        "x_FQ_Quantize",
        "x_FQ_Dequantize",
        "conv",
        "conv_FQ_Quantize",
        "conv_FQ_Dequantize",
    ]
    assert "flat_FQ_Quantize" not in names
    (found,), (wanted,) = li.run(model, samples[0]), li.run(integer, samples[0], float_io=True)
    np.testing.assert_allclose(found, wanted, atol=max(3 * integer.outputs[0].type.scale, 5e-4))


def test_force_and_copy(ranged):
    model = quantized(ranged)
    stored = tensors(model)["filter"].data
    assert passes.ForceQuantParamPass(["filter"], [0.5], [7]).run(model)
    assert not passes.ForceQuantParamPass("filter", 0.5, 7).run(model)
    assert passes.CopyQuantParamPass(["filter", "pool"], ["pool", "x"]).run(model)
    assert model.inputs[0].type == u8(0.5, 7)
    assert tensors(model)["filter"].data is stored
    for rewrite, message in (
        (passes.ForceQuantParamPass(["x", "pol"], [1, 1], [0, 0]), "did you mean 'pool'"),
        (passes.ForceQuantParamPass(["x"], [0], [0]), "tensor 'x': a scale must be positive"),
        (passes.ForceQuantParamPass(["x"], [1], [300]), "outside the range of uint8"),
        (passes.CopyQuantParamPass(["matrix"], ["x"]), "do not fit axis 0"),
    ):
        with pytest.raises(li.LuciError, match=message):
            rewrite.run(model)
    assert model.inputs[0].type == u8(0.5, 7)
