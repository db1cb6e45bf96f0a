"""Subcommands that need the extra `train`."""
