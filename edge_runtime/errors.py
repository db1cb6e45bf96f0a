"""What the product raises when the cause lies in its input."""

_EXTRA_OF_LIBRARY = {"paho": "mqtt", "onnx": "onnx", "onnxruntime": "onnx"}


class EdgeError(ValueError):
    """A mistake that the user can put right. The message names the cause."""


class ModelError(EdgeError):
    """A model that is damaged, inconsistent or of another format."""


class GreyFrameWarning(UserWarning):
    """A model that relies on colour was given a grey frame."""


def describe_error(error: Exception) -> str:
    """Return one line that names the cause."""
    if isinstance(error, ModuleNotFoundError):
        library = (error.name or "").partition(".")[0]
        if library == "cv2":
            return "this needs OpenCV: install opencv-python-headless, or python3-opencv on a Pi"
        extra = _EXTRA_OF_LIBRARY.get(library, "train")
        return f"this needs {library}: in the project's folder, run pip install '.[{extra}]'"
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return "out of memory" if isinstance(error, MemoryError) else str(error)
