"""Broadsheet recommends text: news, posts and articles."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from broadsheet.data.log import Log as Log
    from broadsheet.data.reading import read as read
    from broadsheet.data.simulate import simulate as simulate
    from broadsheet.distributed.cluster import cluster as cluster
    from broadsheet.errors import BroadsheetError as BroadsheetError
    from broadsheet.evaluation.comparison.compare import compare as compare
    from broadsheet.evaluation.evaluate import evaluate as evaluate
    from broadsheet.evaluation.predict import predict as predict
    from broadsheet.evaluation.tuning import tune as tune
    from broadsheet.recommender.recommender import Recommender as Recommender
    from broadsheet.recommender.storage import load as load
    from broadsheet.recommender.training import train as train

# Imported on first use, so that `import broadsheet` and `--help` are instant.
_HOMES = {
    "BroadsheetError": "errors",
    "Log": "data.log",
    "Recommender": "recommender.recommender",
    "cluster": "distributed.cluster",
    "compare": "evaluation.comparison.compare",
    "evaluate": "evaluation.evaluate",
    "load": "recommender.storage",
    "predict": "evaluation.predict",
    "read": "data.reading",
    "simulate": "data.simulate",
    "train": "recommender.training",
    "tune": "evaluation.tuning",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'broadsheet' has no attribute {name!r}")
    return getattr(import_module(f"broadsheet.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
