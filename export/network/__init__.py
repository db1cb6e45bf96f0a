"""Trains the stage `network`. Only `design` and `graph` can be imported without PyTorch."""
