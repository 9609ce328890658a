import pytest

import luci_interp as li
from tests.support import corpus, oracle


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("name", corpus.names())
def test_outputs(name, isa, threads):
    case = corpus.Case(name)
    case.check_interpreter(li.Interpreter(case.model_path, isa=isa, threads=threads))


@pytest.mark.parametrize("name", corpus.names())
def test_outputs_after_save_and_reload(name):
    case = corpus.Case(name)
    model = li.load(li.load(case.model_path).to_bytes("circle"))
    if case.model_path.suffix == ".tflite":
        model = li.load(model.to_bytes("tflite"))
    case.check_interpreter(li.Interpreter(model))


@pytest.mark.parametrize("name", corpus.names("models"))
def test_saved_tflite_gives_the_same_outputs_in_the_oracle(name):
    case = corpus.Case(name)
    samples = case.inputs if case.info["stateful"] else case.inputs[:1]
    for sample, outputs in enumerate(oracle.run_sequence(li.load(case.model_path), samples)):
        case.check(sample, outputs)
