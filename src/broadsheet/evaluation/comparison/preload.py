"""Imported by the fork server, so that the large libraries start once and not in every run.

Nothing here may start a thread pool, which a fork would inherit without its threads.
"""

import sys
from importlib import import_module

import numpy as np

from broadsheet.metrics.ranking import per_group

import_module("broadsheet.evaluation.comparison.runs")
# Numba sets itself up on its first call, and PyTorch's optimisers import its compiler.
per_group(np.zeros(0), np.zeros(0), np.zeros(1))
if "torch" in sys.modules:
    import_module("torch._dynamo")
