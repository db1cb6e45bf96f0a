"""Learning and drawing the part and scene models."""
