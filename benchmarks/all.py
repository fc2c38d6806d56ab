"""Every figure in the docs, from the commands in sections.toml. See README.md here."""

import argparse
import importlib.util
import shlex
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

import tools

PLAN = tomllib.loads((tools.HERE / "sections.toml").read_text())
_INSTALLED = "installed"


def has_gpu():
    asked = "import sys, torch; sys.exit(not torch.cuda.is_available())"
    return subprocess.run([sys.executable, "-c", asked], check=False).returncode == 0


def has_postgresql():
    return bool(shutil.which("initdb") or list(Path("/usr/lib/postgresql").glob("*/bin/initdb")))


def lacking(need):
    if need == "gpu":
        return not has_gpu() and "there is no GPU"
    if need == "postgresql":
        return not has_postgresql() and "PostgreSQL is missing: run scripts/system-packages"
    return not importlib.util.find_spec(need) and f"{need} is not installed"


def install(name, folder):
    """One that was cut short is finished the next time."""
    if not (folder / _INSTALLED).exists():
        tools.run(sys.executable, "-m", "venv", folder)
        for packages in PLAN["peers"][name]:
            tools.run(folder / "bin" / "python", "-m", "pip", "install", *packages.split())
        (folder / _INSTALLED).touch()


def resolved(command, roots):
    """The command's words, with real paths in the place of DATA/, PEERS/ and WORK/."""
    words = []
    for word in shlex.split(command):
        root, slash, rest = word.partition("/")
        words.append(str(roots[root] / rest) if slash and root in roots else word)
    program = ["-m", "broadsheet"] if words[0] == "broadsheet" else [str(tools.HERE / words[0])]
    return [sys.executable, *program, *words[1:]]


def obstacle(section, roots, options):
    """Why a section cannot run here, if it cannot."""
    if cause := next(filter(None, map(lacking, section.get("needs", ()))), None):
        return cause
    words = [word.partition("/") for one in section["commands"] for word in shlex.split(one)]
    for root, _, rest in sorted(words):  # so that no peer is installed for data that is missing
        if root == "PEERS" and roots[root] and options.install and not options.dry_run:
            install(name := rest.partition("/")[0], roots[root] / name)
        if root in ("DATA", "PEERS") and not (roots[root] and (roots[root] / rest).exists()):
            fix = "; give --peers and --install" if root == "PEERS" else ""
            return f"{root}/{rest} is missing{fix}"
    return None


def outcome_of(section, roots, options):
    try:
        if cause := obstacle(section, roots, options):
            return f"skipped: {cause}"
    except SystemExit as failure:
        return f"FAILED: {failure}"
    failures = 0
    for command in section["commands"]:
        print(f"\n$ {command}", flush=True)
        if not options.dry_run:
            failures += subprocess.run(resolved(command, roots), check=False).returncode != 0
    if failures:
        return f"FAILED: {failures} of {len(section['commands'])} commands"
    return "would run" if options.dry_run else "done"


def main(arguments=None):
    sections = PLAN["sections"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?", help="the folder of the data sets")
    parser.add_argument("--peers", type=Path, help="a folder with an environment for each peer")
    parser.add_argument("--install", action="store_true", help="make those that are missing")
    parser.add_argument("--only", nargs="+", metavar="NAME", help="sections, or pages of the docs")
    parser.add_argument("--work", type=Path, help="keep the models and plots here")
    parser.add_argument("--dry-run", action="store_true", help="only say what would run")
    options = parser.parse_args(arguments)
    known = {*sections, *(section["page"] for section in sections.values())}
    if unknown := set(options.only or ()) - known:
        parser.error(f"there is no {unknown.pop()!r}. Choose from: {', '.join(sorted(known))}")
    outcomes = {}
    with tempfile.TemporaryDirectory() as scratch:
        given = {"DATA": options.data, "PEERS": options.peers, "WORK": options.work or scratch}
        roots = {name: path and Path(path).resolve() for name, path in given.items()}
        roots["WORK"].mkdir(parents=True, exist_ok=True)
        for name, section in sections.items():
            if not options.only or {name, section["page"]} & set(options.only):
                print(f"\n## {name}, for docs/{section['page']}", flush=True)
                outcomes[name] = outcome_of(section, roots, options)
                print(outcomes[name], flush=True)
    print()
    for name, outcome in outcomes.items():
        tools.row(name, f"docs/{sections[name]['page']}", outcome)
    return int(any(outcome.startswith("FAILED") for outcome in outcomes.values()))


if __name__ == "__main__":
    sys.exit(main())
