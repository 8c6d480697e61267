"""Runs scripts and test suites that were written for an NPU, with ptolab as the device.

An adapter takes the place of one framework's device, and hands each launch to the `ScriptSession`. To add one, write
a function that takes the session and an `Upstream`, and name it in `adapters.ADAPTERS`.
"""
