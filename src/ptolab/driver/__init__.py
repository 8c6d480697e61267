"""Puts the other packages together for one job: a run, a checked run, or a compilation."""
