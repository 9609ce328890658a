"""What tools/emulation.mk and tools/test_install.sh expect of the package they have installed."""

import importlib.metadata
import os
from pathlib import Path

import pytest

import luci_interp as li
from tests.support import corpus, environment

INSTALLED = "LUCI_INTERP_INSTALLED" in os.environ
EMULATED_ISAS = os.environ.get("LUCI_INTERP_EMULATED_ISAS")
PACKAGE = Path(li.__file__).parent
SOURCES = environment.ROOT / "python/luci_interp"

# Small models that between them reach each kind of microkernel.
SAMPLE = [
    "dtln_int8",
    "keyword_svdf_int8",
    "magic_wand_int8",
    "mlperf_kws_hybrid",
    "mlperf_kws_int8",
    "mlperf_resnet_int8",
    "mlperf_vww_float",
    "mobilenet_v1_025_uint8",
    "mobilenet_v2_035_int8",
    "seanet_add_00",
    "seanet_conv_00",
    "seanet_transpose_conv_00",
]


@pytest.mark.skipif(not INSTALLED, reason="runs on an installed wheel")
def test_the_wheel_holds_every_source_file():
    assert PACKAGE != SOURCES
    sources = [p for p in SOURCES.rglob("*.*") if p.is_file() and p.suffix not in (".pyc", ".so")]
    assert sources
    assert [p for p in sources if not (PACKAGE / p.relative_to(SOURCES)).exists()] == []


@pytest.mark.skipif(not INSTALLED, reason="runs on an installed wheel")
def test_the_wheel_has_the_version_of_the_package():
    assert importlib.metadata.version("luci_interp") == li.__version__


@pytest.mark.skipif(not EMULATED_ISAS, reason="runs on an emulated CPU")
def test_isas_are_those_of_the_cpu():
    assert list(li.available_isas()) == EMULATED_ISAS.split()


@pytest.mark.parametrize("name", SAMPLE)
def test_published_model_on_the_best_isa(name):
    case = corpus.Case(name)
    case.check_interpreter(li.Interpreter(case.model_path, threads=2))
