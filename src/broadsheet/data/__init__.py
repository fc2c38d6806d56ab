"""Articles, readers and what the readers did."""
