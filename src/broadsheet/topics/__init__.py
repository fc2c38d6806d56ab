"""Topic models over word counts, with scikit-learn's conventions."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from broadsheet.topics.artm import ARTM
    from broadsheet.topics.lda import LDA
    from broadsheet.topics.supervised import LogisticLDA, SupervisedLDA

__all__ = ["ARTM", "LDA", "LogisticLDA", "SupervisedLDA"]

_HOMES = {"ARTM": "artm", "LDA": "lda", "LogisticLDA": "supervised", "SupervisedLDA": "supervised"}


def __getattr__(name: str) -> Any:
    # The estimators import scikit-learn, which a served model does not need.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
