"""Keeping a long-lived process from holding on to what it has freed."""

import ctypes
import gc
import sys


def trim() -> None:
    """glibc keeps freed pages unless asked."""
    if sys.platform == "linux" and (ask := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        ask(0)


def settle() -> None:
    """After loading a model: free the last one, and spare requests from scanning this one."""
    gc.unfreeze()
    gc.collect()
    gc.freeze()
    trim()
