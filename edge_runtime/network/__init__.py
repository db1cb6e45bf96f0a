"""The int8 engine's Python side, and the stage `network` that runs on it."""
