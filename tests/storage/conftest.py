from contextlib import closing

import pytest

from tests.storage.embedded import Embedded


@pytest.fixture
def server(tmp_path):
    with closing(Embedded(tmp_path)) as embedded:
        yield embedded
