"""Shapewright for export scripts and notebooks.

The work is done in a child process, or on a server. Options are those of the HTTP API, as keyword arguments.
"""

from shapewright._calls import check, compare, inspect, optimize
from shapewright._errors import Error
from shapewright._result import Result, Rewritten

__all__ = ["Error", "Result", "Rewritten", "check", "compare", "inspect", "optimize"]
