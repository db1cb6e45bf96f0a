"""Trains the stage `network`. It needs the extra of that name."""
