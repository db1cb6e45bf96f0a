from pathlib import Path

import pytest

from edge_runtime.model.file import load_model

TESTS = Path(__file__).parent


@pytest.fixture(scope="session")
def shared():
    """The folder of data sets beside the checkout."""
    folder = TESTS.parents[1] / "shared"
    if not (folder / "data").is_dir():
        pytest.skip("needs ../shared")
    return folder


@pytest.fixture(scope="session")
def shapes_model():
    """The demo's model, for the scenes of edge_export.synthetic. Being of format 1, it also proves that those open."""
    return load_model(TESTS / "signs-format-1.edge")
