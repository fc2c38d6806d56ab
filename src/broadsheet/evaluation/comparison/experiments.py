"""The models and settings of the CAUM paper's experiments."""

from typing import Any

BASELINES = ("gru", "naml", "npa", "nrms", "lstur", "kred", "dkn", "hifi-ark", "fim", "gnewsrec")
BASE = "base"
_PARTS = {
    "base+self-attention": "candidate_self_attention",
    "base+cnn": "candidate_cnn",
    "base+attention": "candidate_attention",
}


def main_table(preset: str = "default") -> list[str]:
    """The ten baselines and CAUM."""
    return [_with(name, preset) for name in (*BASELINES, "caum")]


def ablation(preset: str = "default") -> tuple[list[str], dict[str, Any]]:
    """CAUM with no candidate-aware part, with each alone and with all: models, and settings."""
    caum, variants = _with("caum", preset), (BASE, *_PARTS)
    settings = {
        f"{name}.{switch}": switch == _PARTS.get(name)
        for name in variants
        for switch in _PARTS.values()
    }
    return [*(f"{name}={caum}" for name in variants), caum], settings


def _with(name: str, preset: str) -> str:
    return name if preset == "default" else f"{name}:{preset}"
