import os
import shutil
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


@pytest.fixture(scope="module")
def browser():
    """Selenium's driver of a headless Chromium that reaches loopback only."""
    webdriver = pytest.importorskip("selenium.webdriver")
    options = webdriver.ChromeOptions()
    options.binary_location, driver_path = (
        shutil.which(name) or pytest.skip(f"needs {name}") for name in ("chromium", "chromedriver")
    )
    flags = "--headless --disable-gpu --disable-dev-shm-usage --disable-component-update --no-proxy-server"
    flags += " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    for flag in [*flags.split(), "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]:
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(driver_path)) as driver:
        yield driver
