"""The settings of the factor models."""

from typing import Literal

from pydantic import Field

from broadsheet import limits
from broadsheet.models.base import Config


class SvdConfig(Config):
    refit: bool = True
    factors: int = Field(22, ge=0, le=1000)
    """The length of a reader's and an item's free vector."""
    epochs: int = Field(30, ge=1, le=10_000)
    """Passes of SGD over the votes. With topics, those that follow the last sweep."""
    learning_rate: float = Field(1.0, gt=0)
    """The first epoch's step, as a share of a Newton step. It falls to a fifth."""
    shrinkage: float = Field(1.0, ge=0.01, le=100)
    """How hard the factors are shrunk: their prior variance is divided by this."""
    loss: Literal["auto", "logistic", "squared"] = "auto"
    """By default squared error if every vote has a rating, and else logistic."""
    touched: float = Field(0.0, ge=0, le=100)
    """How much a reader's vector owes to which items they touched, as in SVD++."""
    history: int = Field(1000, ge=1, le=100_000)
    """How many of a reader's newest votes and clicks are read when scoring."""
    max_votes: int = Field(20_000_000, ge=1)
    """Past about this many votes, a random sample of readers is learned from."""
    max_readers: int = Field(2_000_000, ge=1)
    """Likewise for readers."""


class SvdPlusPlusConfig(SvdConfig):
    touched: float = Field(0.3, ge=0, le=100)


class TopicalConfig(SvdPlusPlusConfig):
    encoder: Literal["pretrained", "words"] = "pretrained"
    max_readers: int = Field(200_000, ge=1)
    """Past this many readers, each with a weight for every topic, a sample is learned from."""
    topics: int = Field(50, ge=1, le=limits.MAX_TOPICS)
    """How many topics to find."""
    weights: Literal["shared", "cluster", "hierarchical"] = "hierarchical"
    """Topic weights for all readers, for each cluster of them, or global + cluster + personal."""
    sweeps: int | None = Field(None, ge=1, le=100_000)
    """Passes over the text. By default 100, and down to 30 for over two million tokens."""
    joint: bool = True
    """Let votes shape the topics. If false, topics are learned first and tastes after."""
    slack: float = Field(0.03, ge=1e-3, le=1)
    """While topics are learned, the share of its usual variance left to an item's own bias and
    factors. The less there is, the more of the votes the topics must explain."""
    wording: bool = True
    """Also predict an item's bias and factors from its single words, spelling and length."""
    vectors: bool = True
    """Put text vectors beside the topics: pretrained ones with `encoder=pretrained`."""
    stem: str | None = None
    """A Snowball language, such as english, by which words are stemmed."""
    stop_words: tuple[str, ...] = ()
    """Words to leave out."""
    common_share: float = Field(0.001, gt=0, le=1)
    """A word with more than this share of all the text is a stop word."""
    threads: int | None = Field(None, ge=1, le=limits.MAX_TOPIC_THREADS)
    """For the topics. By default every core that the text can keep busy."""


class SvdLdaConfig(TopicalConfig):
    alpha: float = Field(0.1, ge=1e-6, le=1e6)
    """The prior count of each topic in an item."""
    beta: float = Field(0.01, ge=1e-6, le=1e6)
    """The prior count of each word in a topic."""
    sampler: Literal["auto", "first-order", "second-order"] = "auto"
    """By default first order, and second order for items with many votes and few words."""


class SvdArtmConfig(TopicalConfig):
    topic_smoothing: float = Field(0.1, ge=-1e6, le=1e6)
    """Added to each topic's count in an item. Below 0 it makes them sparse."""
    word_smoothing: float = Field(0.01, ge=-1e6, le=1e6)
    """Added to each word's count in a topic. Below 0 it makes them sparse."""
    decorrelation: float = Field(0.0, ge=0, le=1e15)
    """How hard topics are pushed to use different words, in tokens."""
    tau: float = Field(1.0, ge=0, le=1e6)
    """The weight of the votes' likelihood as a regulariser."""
