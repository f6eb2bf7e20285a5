import pytest

from tests.support.fake import server_context


@pytest.fixture
def tls():
    return server_context("127.0.0.1")
