"""Ctrl-C, whatever this process was told to do on it: a background job starts by ignoring it."""

import signal
from contextlib import contextmanager

import pytest


@contextmanager
def interrupted_by(number):
    """The signal must arrive within the context, and end it."""
    handler = signal.signal(number, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt) as interruption:
            yield interruption
    finally:
        signal.signal(number, handler)


@contextmanager
def ctrl_c_after(seconds):
    with interrupted_by(signal.SIGALRM):
        try:
            signal.setitimer(signal.ITIMER_REAL, seconds)
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
