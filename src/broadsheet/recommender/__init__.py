"""Ids in and out, feed rules, explanations, training, saving and loading."""
