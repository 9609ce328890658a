import numpy as np
import pytest

import luci_interp as li

pytest.register_assert_rewrite("tests.support")


@pytest.fixture(params=li.available_isas())
def isa(request):
    return request.param


@pytest.fixture
def rng():
    return np.random.default_rng(0)
