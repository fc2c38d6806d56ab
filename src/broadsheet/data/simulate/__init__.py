"""Simulated logs with a planted answer. No article, place or reader in them is real."""

from broadsheet.data.simulate.simulation import Simulation, simulate

__all__ = ["Simulation", "simulate"]
