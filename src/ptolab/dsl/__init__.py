"""Kernels written in Python and traced to the IR. Users reach all of it through `ptolab.pto`."""
