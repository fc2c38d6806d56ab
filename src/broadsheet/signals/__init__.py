"""What is known about articles and readers at a given moment, offline and live alike."""
