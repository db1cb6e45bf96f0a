"""Composite object and scene models (Crandall & Huttenlocher, 2007): the stages `parts` and `scene`."""
