"""Run, check and compile PTO kernels for Ascend NPUs on any CPU."""

__version__ = "0.1.0"
