"""Ray, handed down to the other layers as an executor."""
