"""Fuzz `bs.load` with atheris: a forged folder must be refused cleanly, or else work.

    NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=$(mktemp -d) \\
        python tests/fuzz/model_loader.py -max_total_time=120 -max_len=8 -rss_limit_mb=3000

Numba's cache does not tell checked code from unchecked, hence the folder of its own. Each kind of
finding is printed once, with the edits that led to it, and the run goes on.
"""

import gc
import hashlib
import logging
import shutil
import sys
import tempfile
import traceback
import warnings
from pathlib import Path
from types import FunctionType

import numpy as np
import polars as pl

LOADERS = (".storage", ".vetting")
NUMBERS = (-1, 0, 1, 2, 25, 10**6, 2**31 - 1, -(2**31), 2**40, 2**63 - 1, -(2**63))
VALUES = (*NUMBERS, 10**30, 0.5, 1e300, float("nan"), None, True, "", "../x", [], [[]], [7], {})


def places(node, path=()):
    """Every place in a JSON value, but of a list only its ends."""
    keys = node if isinstance(node, dict) else sorted({0, len(node) - 1}) if node else ()
    for key in keys:
        if key not in ("validation", "checksums", "checks", "curve", "weights") or len(path) == 1:
            yield node, key, (*path, key)
            if isinstance(node[key], dict | list) and key != "weights":
                yield from places(node[key], (*path, key))


def edit_json(root, pick):
    node, key, path = pick(list(places(root)))
    old = node[key]
    if isinstance(old, str) and len(old) > 200:  # a forest
        words = old.split(" ")
        words[pick(range(len(words)))] = str(pick(VALUES))
        node[key] = " ".join(words)
        return f"a word of {path}"
    node[key] = pick((*VALUES, old[1:], old * 2) if isinstance(old, list) else VALUES)
    return f"{path} = {node[key]!r:.40}"


def edit_array(arrays, pick):
    weights = pick([True, False, False, False])
    name = pick(sorted(one for one in arrays if weights or "/weights/" not in one))
    array, number = np.atleast_1d(arrays[name]).copy(), pick(NUMBERS)
    changes = {
        "shorter": lambda: array[:-1],
        "empty": lambda: array[:0],
        "longer": lambda: np.concatenate([array, array]),
        "narrower": lambda: array[..., :-1],
        "wider": lambda: np.concatenate([array, array], axis=-1),
        "flat": array.ravel,
        "deeper": lambda: array[:, None],
        "reversed": lambda: array[::-1],
        "i1": lambda: array.astype("i1"),
        "f8": lambda: array.astype("f8"),
        "u8": lambda: array.astype("u8"),
        f"all {number}": lambda: np.full(array.shape, number).astype(array.dtype),
    }
    if array.size and pick([True, False]):
        array.flat[at := pick(range(array.size))] = np.array(number).astype(array.dtype)
        arrays[name] = array
        return f"{name}[{at}] = {number}"
    arrays[name] = changes[change := pick(list(changes))]()
    return f"{name} {change}"


def edit_table(tables, pick):
    table = tables[name := pick(sorted(tables))]
    column = pick(table.columns)
    changes = {
        "shorter": lambda: table.head(len(table) // 2),
        "empty": table.clear,
        "twice": lambda: pl.concat([table, table]),
        "null": lambda: table.with_columns(pl.lit(None, table.schema[column]).alias(column)),
        "same": lambda: table.with_columns(pl.col(column).first()),
        "number": lambda: table.with_columns(pl.lit(2**62).alias(column)),
        "text": lambda: table.with_columns(pl.lit("x").alias(column)),
        "renamed": lambda: table.rename({column: "other"}),
    }
    tables[name] = changes[change := pick(list(changes))]()
    return f"{name} {column} {change}"


def flip_byte(folder, pick):
    path = pick(sorted(one for one in folder.iterdir() if one.name != "manifest.json"))
    data = bytearray(path.read_bytes())
    data[pick(range(min(len(data), 8000)))] = pick(range(256))
    path.write_bytes(data)


def main():
    import atheris
    from forgery import Forgery, use

    import broadsheet as bs
    from broadsheet.recommender.storage import FORMAT

    logging.disable()
    warnings.simplefilter("ignore")
    scratch, seen = Path(tempfile.mkdtemp()), set()
    shutil.unpack_archive(Path(__file__).parents[1] / "stored" / f"models-{FORMAT}.zip", scratch)
    models = sorted(one for one in scratch.iterdir() if one.is_dir())
    for model in models:
        use(bs.load(model))
    # Not whole modules, since Numba cannot compile instrumented code.
    for function in gc.get_objects():
        if type(function) is FunctionType and str(function.__module__).startswith("broadsheet"):
            loads = "restore" in function.__name__ or function.__module__.endswith(LOADERS)
            if loads:
                atheris.instrument_func(function)

    def report(error, edits):
        frames = traceback.extract_tb(error.__traceback__)
        last = [frame for frame in frames if "broadsheet" in frame.filename][-1:] or frames[-1:]
        if (place := f"{Path(last[0].filename).name}:{last[0].lineno}") not in seen:
            seen.add(place)
            print(f"FINDING {place} {error!r:.120} after {edits}", flush=True)

    def attempt(data):
        # Choices are read from the end. The digest stands in for those that a short input lacks.
        choices = atheris.FuzzedDataProvider(hashlib.sha256(data).digest() + data)

        def pick(options):
            return options[choices.ConsumeIntInRange(0, len(options) - 1)]

        forgery = Forgery(model := pick(models))
        edit, part = pick(
            [(edit_array, forgery.arrays)] * 4
            + [(edit_json, forgery.state)] * 3
            + [(edit_json, forgery.manifest), (edit_table, forgery.tables), (None, None)]
        )
        if edit:
            edits = f"{model.name}: {edit(part, pick)}"
            folder = forgery.write(scratch / "forged")
        else:
            edits = f"{model.name}: a flipped byte"
            folder = forgery.write(scratch / "forged", lambda folder: flip_byte(folder, pick))
        (scratch / "last").write_text(edits)  # for a crash
        try:
            use(bs.load(folder))
        except bs.BroadsheetError as error:
            # Without bounds checks, a kernel would have gone on.
            if str(error.__cause__) == "index is out of bounds":
                report(error.__cause__, edits)
        except (Exception, pl.exceptions.PanicException) as error:
            report(error, edits)

    print(f"The latest edit is in {scratch / 'last'}.", flush=True)
    atheris.Setup(sys.argv, attempt)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
