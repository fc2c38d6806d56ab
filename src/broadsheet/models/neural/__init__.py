"""Neural models: one trainer, and one short file for each architecture."""
