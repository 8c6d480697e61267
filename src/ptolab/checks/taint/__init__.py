"""Follows bytes that nothing has written through a whole run, element by element, from its traces.

`marks` has the labels that elements carry, and `rules` says how each command passes them on. `local` keeps those in a
core's buffers, `shadow` those in global memory, `cores` puts each core's steps in order, and `walk` replays those
that can meet any.
"""
