"""The side of `reading.py` that runs in the peer's environment. It prints one line of JSON."""

import json
import pickle
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

from recommenders.models.newsrec.io.mind_iterator import MINDIterator
from tools import peak_gigabytes, timed


def main(folder: Path) -> None:
    # The peer wants ready-made tables of words and readers. Empty ones cost it the least.
    with TemporaryDirectory() as scratch:
        empty = Path(scratch, "empty.pkl")
        empty.write_bytes(pickle.dumps({}))
        sizes = {"batch_size": 32, "title_size": 30, "his_size": 50}
        iterator = MINDIterator(SimpleNamespace(wordDict_file=empty, userDict_file=empty, **sizes))

    def read():
        iterator.init_news(str(folder / "news.tsv"))
        iterator.init_behaviors(str(folder / "behaviors.tsv"))

    before = peak_gigabytes()
    _, seconds = timed(read)
    print(json.dumps([sum(map(len, iterator.imprs)), seconds, peak_gigabytes(), before]))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
