from dataclasses import replace

import pytest

from edge_export.synthetic import write_dataset
from edge_runtime import NativeDetector

PROVENANCE = {
    "object_sizes": [30 + 3 * step for step in range(21)],
    "held_back": {"efforts": {"fast": 0.80, "balanced": 0.90, "best": 0.92}},
}


@pytest.fixture(scope="session")
def model_file(shapes_model, tmp_path_factory):
    """The demo's model with known held-back figures, under a name that would break a page or a TOML file."""
    path = tmp_path_factory.mktemp("model") / '<b>si\\gns & "é".edge'
    NativeDetector(replace(shapes_model, stages=("boost",), provenance=PROVENANCE)).save(path)
    return str(path)


@pytest.fixture(scope="session")
def pictures(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pictures")
    write_dataset(folder, 3, 0)
    return str(folder / "images/train")
