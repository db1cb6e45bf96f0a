"""How far a figure can be trusted."""

from __future__ import annotations

import math

_Z = 1.96  # for 95%


def interval_text(fraction: float, count: int) -> str:
    """Return the 95% Wilson interval of a fraction of `count` trials. AP counts as a fraction of its boxes."""
    centre = fraction * count + _Z**2 / 2
    reach = _Z * math.sqrt(fraction * (1 - fraction) * count + _Z**2 / 4)
    return f"{max(centre - reach, 0) / (count + _Z**2):.2f} to {(centre + reach) / (count + _Z**2):.2f}"


def model_labelled_caution(drafts: int, pictures: int) -> str:
    """Return what to say of figures on pictures of which some have uncorrected, model-made labels."""
    return f"These figures measure agreement with model-made labels ({drafts} of {pictures} pictures), not accuracy."
