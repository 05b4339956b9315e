import pytest

from tests.support import openvino_oracle as oracle


@pytest.fixture
def ops():
    return oracle.openvino().opset13


@pytest.fixture
def save(rewrite):
    return lambda *parts: oracle.save(rewrite.new_folder(), *parts)
