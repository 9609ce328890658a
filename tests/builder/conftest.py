import pytest

import luci_interp as li


@pytest.fixture
def g():
    return li.GraphBuilder()
