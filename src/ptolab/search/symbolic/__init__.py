"""Executes a kernel's scalar code on unknowns, which gives a `KernelModel`: a formula for each branch and address."""
