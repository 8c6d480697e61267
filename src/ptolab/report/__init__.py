"""The outcome of a run, and its renderings."""

from ptolab.report.report import KernelError, Report

__all__ = ["KernelError", "Report"]
