"""The kinds of fault that fuzzing has found, and a short run of the fuzzer itself."""

from collections import Counter

import numpy as np
import pytest

import luci_interp as li
from tests.fuzz.cases import Case, grouped
from tests.support import models
from tests.support.graphs import counting_loop, port, running_sum, simple
from tests.support.processes import run_python
from tests.support.random_graphs import random_graph


def test_mutants_end_in_a_result_or_an_error():
    seeds = [random_graph(seed, dtype) for seed in range(3) for dtype in ("int8", "float32")]
    seeds += [(counting_loop(), [np.int32(2), np.float32(0)]), (running_sum(), [np.int32([1, 2])])]
    groups = grouped((model.to_bytes(), list(map(np.asarray, inputs))) for model, inputs in seeds)
    outcomes = Counter(Case(groups, number).run() for number in range(200))
    assert set(outcomes) == {"load", "configure", "run", "ran"}


def test_scales_along_the_columns_are_not_taken_for_those_of_the_rows():
    weights = models.constant(np.ones((2, 2)), li.TypeInfo("int8", [1, 2], axis=1))
    times, state = np.ones((2, 3), np.float32), models.tensor((1, 6), "float32", is_variable=True)
    model = simple(lambda g, x: g("SVDF", x, weights, times, None, state, rank=1), port((1, 2)))
    with pytest.raises(li.UnsupportedError, match="must run along axis 0"):
        li.Interpreter(model)


def test_a_huge_dilation_is_refused_before_its_padding_is_allocated():
    run_python(
        """
        weights = np.ones((1, 2, 3, 16), np.float32)
        model = simple(
            lambda g, x: g("DEPTHWISE_CONV_2D", x, weights, dilation_w=2**24), port((1, 3, 12, 16))
        )
        cap_memory(100 << 20)
        try:
            li.Interpreter(model, limits=li.Limits(memory_bytes=1 << 25))
            sys.exit("it was accepted")
        except li.UnsupportedError as error:
            assert "past the limit" in str(error), error
        """
    )
