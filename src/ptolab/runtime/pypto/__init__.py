"""Reads and runs the build folders that PyPTO's compiler writes."""
