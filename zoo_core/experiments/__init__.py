"""The Python API: a run from its request to its folder, and what can be done with that folder."""
