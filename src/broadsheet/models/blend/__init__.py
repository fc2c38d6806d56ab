"""LightGBM over past-only signals and the scores of other models."""
