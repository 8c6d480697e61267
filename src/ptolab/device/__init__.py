"""The simulated device: cores that issue commands, the sync between them, and the scheduler that takes turns.

It knows nothing of the IR. A front end hands it each kernel as a generator function of a `Core`.
"""

from ptolab.device.scheduler import Dispatcher, Machine, Until

__all__ = ["Dispatcher", "Machine", "Until"]
