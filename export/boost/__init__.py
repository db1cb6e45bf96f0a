"""Training of the boost stage."""
