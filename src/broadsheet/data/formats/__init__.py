"""The files and frames that users bring."""
