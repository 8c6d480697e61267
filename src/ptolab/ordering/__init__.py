"""Happens-before: which steps of a run are in order under every timing. `docs/happens-before.md` gives the method."""
