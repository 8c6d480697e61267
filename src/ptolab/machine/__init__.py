"""The simulated device.

`Executable` turns a module's functions into Python generators, once. `Machine` runs them as cores, over one global
memory.
"""

from ptolab.machine.executable import Executable, Kernel
from ptolab.machine.scheduler import Dispatcher, Machine, Until
from ptolab.machine.watch import Snapshot, Watch

__all__ = ["Dispatcher", "Executable", "Kernel", "Machine", "Snapshot", "Until", "Watch"]
