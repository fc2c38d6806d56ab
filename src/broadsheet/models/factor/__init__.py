"""Models of readers and items as vectors, with or without topics, and of their neighbours."""
