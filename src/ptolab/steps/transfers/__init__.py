"""Turns the micro-ops that copy and multiply into the commands that tile ops use."""
