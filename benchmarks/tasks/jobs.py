"""Jobs of two or three steps that end in a mail or a file. Model-written and model-labelled."""

import shutil
from pathlib import Path
from typing import Any

from benchmarks.tasks.trial import Trial, json_lines, split
from thinkact.evals.cases import Case

_HERE = Path(__file__).with_name("office")
_TABLES = [_HERE.parents[2] / "examples/clients.csv", _HERE / "stock.csv", _HERE / "branches.csv"]


def trials(_: Path, part: str) -> list[Trial]:
    rows = json_lines(_HERE / "jobs.jsonl")
    by_language = ([r for r in rows if r["id"].startswith(each)] for each in ("en", "ru", "zh"))
    chosen = [row for group in by_language for row in split(group, len(group) // 2, part)]
    return [Trial(Case.model_validate(row), _settings) for row in chosen]


def _settings(folder: Path) -> dict[str, Any]:
    workdir = shutil.copytree(_HERE / "files", folder / "files")
    return {
        "data": list(map(str, _TABLES)),
        "workdir": str(workdir),
        "outbox": str(folder / "mail"),
    }
