"""From an op that accesses memory to the command that it issues.

A command is built once for each set of tiles and shapes that an instruction meets. The op's rules are applied then, and
everything that follows from those operands is worked out, so that an engine has little to do but move data.
"""
