"""Vendors' compilers as judges."""

from bench import compilers
from tests.needs import missing


def ask(target, path):
    if reason := compilers.why_missing(target):
        missing(reason)
    return compilers.ask(target, path)
