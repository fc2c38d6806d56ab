import re
from pathlib import Path

GUIDE = Path(__file__).parents[2] / "docs" / "feeds.md"


def test_the_guides_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (example,) = re.findall(r"```python\n(.*?)```", GUIDE.read_text("utf-8"), re.DOTALL)
    exec(example, names := {})
    assert names["rec"].history("u1")[-1] == "n7"
