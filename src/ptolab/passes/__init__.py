"""Passes over a module: verifying, normalizing, planning memory and inserting sync. Each is imported when needed."""
