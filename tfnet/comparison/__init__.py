"""Comparing methods on tasks with a known answer."""

from tfnet.comparison.splits import Split
from tfnet.comparison.study import compare
from tfnet.comparison.task import Task

__all__ = ["Split", "Task", "compare"]
