import numpy as np
import pytest
from onnx_export.support import photograph, random_model

import edge_runtime
from edge_export import export


@pytest.fixture(scope="session")
def faces():
    return edge_runtime.load("faces")


@pytest.fixture(scope="session")
def faces_file(tmp_path_factory):
    return export("faces", tmp_path_factory.mktemp("onnx") / "faces.onnx", size=(320, 240)).path


@pytest.fixture(scope="session")
def exported_faces(faces_file):
    return edge_runtime.load(faces_file)


@pytest.fixture(scope="session")
def portrait():
    return photograph("astronaut", (320, 240))


@pytest.fixture(scope="session")
def full_model():
    return random_model(np.random.default_rng(0))


@pytest.fixture(scope="session")
def full_export(full_model, tmp_path_factory):
    return export(full_model, tmp_path_factory.mktemp("onnx") / "full.onnx")
