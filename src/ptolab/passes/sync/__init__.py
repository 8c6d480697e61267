"""Inserts the flags and barriers that order the pipes of a core. `solver` has the algorithm."""
