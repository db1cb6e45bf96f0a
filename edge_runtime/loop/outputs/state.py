"""Saving the totals as they change."""

from ..results import Counts
from ..state import StateFile
from .output import Output


class SavedTotals(Output):
    """Writes the state file off the loop's thread."""

    def __init__(self, state: StateFile) -> None:
        super().__init__(str(state.path), capacity=2)
        self._state = state

    def on_counts(self, counts: Counts) -> None:
        """Ask for a save, unless one is waiting already."""
        if not self._items:
            self.submit(None)

    def write(self, item: None) -> None:
        """Save the newest totals."""
        self._state.save_totals()

    def finish(self) -> None:
        """Save what is left without delay."""
        self._state.stop_waiting()
        super().finish()

    def release(self) -> None:
        """Save the last totals. They hold all earlier ones, so a save that failed before is no loss."""
        self._state.save_totals()
        self.lost = 0
