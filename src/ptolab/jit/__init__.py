"""The front end for IR: translates a function, once for each kind of core, to the source of a Python generator.

Scalars become local variables and constants are folded. Views and tiles that are the same on every execution vanish. A
tile op becomes `log(7); run[7]()`: its command's number goes into the trace, and the engine's call for it is made.
"""

from ptolab.jit.executable import CompiledKernel, Executable

__all__ = ["CompiledKernel", "Executable"]
