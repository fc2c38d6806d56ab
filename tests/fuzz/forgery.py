"""Altering a saved model as a stranger could: with its checksums made right again."""

import hashlib
import json
from pathlib import Path

import numpy as np
import polars as pl
import safetensors.numpy

import broadsheet as bs


class Forgery:
    """Edit `manifest`, `state`, `arrays` or `tables`, and then `write`."""

    def __init__(self, folder: Path):
        self.manifest = json.loads((folder / "manifest.json").read_bytes())
        self.state = json.loads((folder / "state.json").read_bytes())
        self.arrays = safetensors.numpy.load_file(folder / "arrays.safetensors")
        self.tables = {path.name: pl.read_parquet(path) for path in folder.glob("*.parquet")}

    def write(self, folder: Path, damage=lambda folder: None) -> Path:
        folder.mkdir(exist_ok=True)
        (folder / "state.json").write_text(json.dumps(self.state))
        arrays = {name: np.array(array, order="C") for name, array in self.arrays.items()}
        safetensors.numpy.save_file(arrays, folder / "arrays.safetensors")
        for name, table in self.tables.items():
            table.write_parquet(folder / name)
        damage(folder)
        checksums = {
            name: hashlib.sha256((folder / name).read_bytes()).hexdigest()
            for name in ("state.json", "arrays.safetensors", *self.tables)
        }
        (folder / "manifest.json").write_text(json.dumps(self.manifest | {"checksums": checksums}))
        return folder


def use(rec: bs.Recommender) -> None:
    """Everything that a server does with a model."""
    items, users = rec.catalog.ids.names, rec.readers.ids.names
    for user in (*users[:1], *users[-1:], "nobody"):
        assert rec.rank(items, user=user)["score"].is_finite().all()
    rec.recommend(user="u3", diversity=0.3, explore=0.3, category_cap=2)
    rec.recommend(history=items[:3], time="2025-03-04")
    rec.explain(items[-1], user="u2")
    rec.similar(items[0])
    rec.add_items([{"item": "new", "title": "A guide to otters"}])
    rec.observe([{"user": "u1", "item": item} for item in ("new", items[0])])
    rec.forget("u2")
    rec.recommend(user="u1")
