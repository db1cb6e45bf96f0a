"""What the product raises when the cause lies in its input."""

import re
import sys

# Distributions whose names differ from their modules', and the packages that a Pi takes from apt.
_DISTRIBUTIONS = {
    "PIL": "pillow",
    "cv2": "opencv-python-headless",
    "paho": "paho-mqtt",
    "skimage": "scikit-image",
    "yaml": "pyyaml",
}
_FROM_APT = {"PIL": "python3-pil", "av": "python3-av", "cv2": "python3-opencv"}


class EdgeError(ValueError):
    """A mistake that the user can put right. The message names the cause."""


class ModelError(EdgeError):
    """A model that is damaged, inconsistent or of another format."""


class GreyFrameWarning(UserWarning):
    """A model that relies on colour was given a grey frame."""


def describe_error(error: Exception) -> str:
    """Return one line that names the cause."""
    if isinstance(error, ModuleNotFoundError):
        return _install_hint((error.name or "").partition(".")[0])
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return "out of memory" if isinstance(error, MemoryError) else str(error)


def _install_hint(library: str) -> str:
    """Name this environment's own pip, and all of the smallest extra that holds the library."""
    import shlex
    from importlib.metadata import requires

    name = _DISTRIBUTIONS.get(library, library.replace("_", "-"))
    extras: dict[str, list[str]] = {}
    for requirement in requires("edge-runtime") or ():
        wanted, _, marker = requirement.partition(";")
        if "extra" in marker and not wanted.startswith("edge-runtime"):
            extras.setdefault(marker, []).append(wanted.strip())
    holders = [
        listed
        for marker, listed in extras.items()
        if not re.search("test|dev", marker) and name in (re.split("[<=>[]", each)[0] for each in listed)
    ]
    command = shlex.join([sys.executable, "-m", "pip", "install", *min(holders, key=len, default=[name])])
    on_a_pi = f" (on a Pi: sudo apt install {_FROM_APT[library]})" if library in _FROM_APT else ""
    return f"this needs {name}: run {command}{on_a_pi}"
