"""Several models and seeds on one split: runs, significance, tables and reports."""
