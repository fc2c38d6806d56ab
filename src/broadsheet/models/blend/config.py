"""The settings of `blend`."""

from typing import Literal

from pydantic import Field

from broadsheet.models.base import Config


class BlendConfig(Config):
    encoder: Literal["pretrained", "words"] = "pretrained"
    refit: bool = True
    parts: tuple[Literal["caum", "svd-lda"], ...] = ("caum", "svd-lda")
    """The models to try. One that does not pay on validation is dropped."""
    without: tuple[Literal["counts", "ages", "exposures", "categories", "likeness"], ...] = ()
    """Signals that the ranker may not read."""
    ranker_share: float | None = Field(None, gt=0, lt=1)
    """The later share of the log, on which the ranker learns. By default 0.2 to 0.7, by the log."""
    ranker_rows: int = Field(400_000, ge=100)
    """The most candidates that a ranker learns from."""
    trees: int = Field(300, ge=1)
    """The most; validation picks the number."""
    learning_rate: float = Field(0.1, gt=0, le=1)
    """The ranker's."""
    epochs: int = Field(2, ge=1)
    """For `caum`."""
    max_steps: int | None = Field(None, ge=1)
    """For `caum`."""
    device: str = "auto"
    """For `caum`."""
