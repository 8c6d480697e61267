"""Turns the micro-ops that copy and multiply at plain addresses into the commands that tile ops use."""
