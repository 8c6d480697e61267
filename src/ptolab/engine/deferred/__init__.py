"""Short cuts for whole blocks, whose scalar code has run ahead of their work.

Blocks that took one path issue the same commands, so what can be known of those is worked out once (`path.py`). On a
vector core, the blocks then run in lockstep, with one NumPy call for all of them (`lockstep.py`). On a cube core, the
path is reduced to the products that it stores (`products.py`). Both can pause, so that the cores of a block take turns.
"""
