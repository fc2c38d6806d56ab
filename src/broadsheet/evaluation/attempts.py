"""Calling a model's code so that its failure is only reported."""

import sys
import traceback
from collections.abc import Callable
from contextlib import redirect_stdout
from typing import Any

from broadsheet.errors import BroadsheetError
from broadsheet.executor import Result


def attempt(call: Callable[..., Result], *arguments: Any) -> Result | BroadsheetError:
    """Call it here. Whatever goes wrong is returned, in one line."""
    try:
        # A model's own prints must not end up in a result on stdout.
        with redirect_stdout(sys.stderr):
            return call(*arguments)
    except BroadsheetError as error:
        return BroadsheetError(str(error))
    except Exception as error:
        where = traceback.extract_tb(error.__traceback__)[-1]
        cause = f"{type(error).__name__}: {error}"
        return BroadsheetError(f"{cause} ({where.filename}, line {where.lineno})")
