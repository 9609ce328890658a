"""Published models, built again node by node as an importer would."""

import pytest

import luci_interp as li
from luci_interp.builder.methods import method_name
from tests.support import corpus

MODELS = [
    "dtln2_float",
    "dtln_int8",
    "face_short_fp16",
    "keyword_svdf_int8",
    "mobilenet_v1_025_int8",
    "movenet_lightning_int8",
    "tico_bert",
    "tico_dynamic_batch",
    "tico_llama_decode_kv",
    "tico_mixed_dtypes",
    "tico_q_u8_upsample",
    "traffic_detector_uint8",
]


def leaf(g, tensor):
    if tensor.is_variable:
        return g.variable(tensor.shape, tensor.type, name=tensor.name)
    shape = tensor.type.sparsity and tensor.shape
    return g.constant(tensor.data, tensor.type, shape=shape, name=tensor.name)


def imported(model):
    """The inputs are declared last, so each operator first meets operands of unknown shape."""
    g = li.GraphBuilder()
    values = {tensor: g.input(tensor.name) for tensor in model.inputs}
    for node in model.nodes:
        values |= {t: leaf(g, t) for t in set(node.inputs) if t and t not in values}
        operands = [values.get(tensor) for tensor in node.inputs]
        if node.operator.operand_list[-1].variadic:
            operands = [operands]
        keywords = {**vars(node.operator), "type": [tensor.type for tensor in node.outputs]}
        if node.intermediates:
            keywords["intermediates"] = [tensor.type for tensor in node.intermediates]
        results = getattr(g, method_name(type(node.operator)))(*operands, **keywords)
        values |= zip(
            node.outputs, results if isinstance(results, list) else [results], strict=True
        )
    for tensor in model.inputs:
        g.declare(values[tensor], shape=tensor.shape_signature or tensor.shape, type=tensor.type)
    return g.build([values[tensor] for tensor in model.outputs])


@pytest.mark.parametrize("name", MODELS)
def test_an_imported_model_gives_the_published_outputs(name):
    case = corpus.Case(name)
    model = imported(li.load(case.model_path))
    assert [t.shape for t in model.outputs] == [array.shape for array in case.outputs[0]]
    case.check_interpreter(li.Interpreter(model.to_bytes()))
