"""Measuring a model on the device that it will run on. Nothing here needs more than the base install."""

from .feed import Feed
from .report import profile
from .run_setup import Setup
from .schema import Report
from .tuning import tune

__all__ = ["Feed", "Report", "Setup", "profile", "tune"]
