"""What the product raises when the cause lies in its input."""


class EdgeError(ValueError):
    """A mistake that the user can put right. The message names the cause."""


class ModelError(EdgeError):
    """A model that is damaged, inconsistent or of another format."""


class GreyFrameWarning(UserWarning):
    """A model that relies on colour was given a grey frame."""
