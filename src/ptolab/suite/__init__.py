"""Folders of cases: finding, running and saving them. Only the processes that run cases import NumPy."""

from ptolab.suite.folders import find_cases
from ptolab.suite.results import Outcome, Result, Results, Settings
from ptolab.suite.running import run_cases

__all__ = ["Outcome", "Result", "Results", "Settings", "find_cases", "run_cases"]
