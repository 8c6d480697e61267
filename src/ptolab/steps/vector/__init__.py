"""Turns one execution of a vector scope into a command.

The generated code runs the scope's scalar part, and calls a function of this package for each vector op that it meets.
Those record instructions on a `Tape`. `analysis` then finds the lanes that matter, their bytes, and what orders them.
"""
