"""A tiny CLIP model for the tests of `hf:MODEL`."""

import pytest
from made_models import write_dual_encoder


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_dual_encoder(tmp_path_factory.mktemp("clip"))
