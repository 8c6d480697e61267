"""Plans: for each kind of op, the step that it issues and the call that performs it.

A plan is made once for each set of tiles and shapes that an instruction meets. Everything that can be worked out from
those is worked out then, so that the call does little but move data.
"""
