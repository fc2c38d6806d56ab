"""Text to tokens, counts and vectors."""
