"""Replaying a log against a model, and comparing models."""
