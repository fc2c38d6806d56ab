"""The settings that all neural models share."""

from typing import Any, Literal

from pydantic import Field

from broadsheet.models.base import Config

# Every setting is spelt out, so that a change of the defaults cannot move a `paper` result.
PAPER_RECIPE: dict[str, Any] = {
    "encoder": "words",
    "history": 50,
    "title_words": 30,
    "abstract_words": 50,
    "entities": 5,
    "word_width": 300,
    "entity_width": 100,
    "dropout": 0.2,
    "loss": "softmax",
    "negatives": 4,
    "learning_rate": 1e-4,
    "weight_decay": 0,
    "averaging": 0,
    "batch_size": 64,
    "epochs": 3,
    "patience": 2,
    "max_steps": None,
    "refit": False,
}


class NeuralConfig(Config):
    """Every default preset trains by this one recipe, so they differ in architecture alone."""

    refit: bool = True
    """Once the settings are chosen, learn again from the whole log."""
    encoder: Literal["pretrained", "words"] = "pretrained"
    """Read articles with a sentence encoder, or learn their words from the log."""
    history: int = Field(50, ge=1, le=1000)
    """How many of the newest clicks are read."""
    title_words: int = Field(30, ge=1, le=512)
    abstract_words: int = Field(50, ge=1, le=512)
    entities: int = Field(5, ge=1, le=100)
    """Entities per article."""
    word_width: int = Field(64, ge=1, le=4096)
    """Ignored where `word_vectors` gives it."""
    entity_width: int = Field(32, ge=1, le=4096)
    """Ignored where entity vectors give it."""
    word_vectors: str | None = None
    """A GloVe or word2vec text file to start the words from."""
    entity_vectors: str | None = None
    """The same for entities; by default the data's own `entity_embedding.vec`, if any."""
    dropout: float = Field(0.2, ge=0, lt=1)

    loss: Literal["softmax", "bpr"] = "softmax"
    negatives: int = Field(6, ge=1, le=1000)
    """Non-clicks per click, from the same impression where there is one."""
    learning_rate: float = Field(3e-4, gt=0)
    weight_decay: float = Field(0, ge=0)
    averaging: float = Field(0.98, ge=0, lt=1)
    """The decay per step of a moving average of the weights, which is what is kept; 0 for none."""
    batch_size: int | None = Field(None, ge=1)
    """Impressions per step. By default 64, but more for a long log on a GPU, at a higher rate."""
    epochs: int = Field(8, ge=1)
    patience: int = Field(1, ge=1)
    """Stop after this many checks on validation without a gain."""
    max_steps: int | None = Field(None, ge=1)
    device: str = "auto"
    """`cpu`, `cuda`, `cuda:1` and so on, or `auto` for a GPU if there is one."""
    precision: Literal["auto", "full", "mixed"] = "auto"
    """`mixed` multiplies in bfloat16. `auto` does so in training on a GPU, but not in scoring."""
