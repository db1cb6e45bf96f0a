"""Trains the stage `context`, scores its labelling of given boxes, and draws its table."""
