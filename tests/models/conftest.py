import pytest

from tests.models.provider import Provider


@pytest.fixture
def provider():
    with Provider() as server:
        yield server
