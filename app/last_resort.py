"""Ends a stopping process that something holds up, before its service manager does. The store bears that."""

import math
import signal

AFTER_THE_DRAIN_S = 12


def set_last_resort(drain_s: float) -> None:
    # Nothing handles this signal, so it ends the process. A second call must not put that off.
    if earlier := signal.alarm(math.ceil(drain_s) + AFTER_THE_DRAIN_S):
        signal.alarm(earlier)


def cancel_last_resort() -> None:
    signal.alarm(0)
