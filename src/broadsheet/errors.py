"""The one exception that stands for a user's mistake."""


class BroadsheetError(ValueError):
    """Bad input or settings. The message names the cause and the fix."""
