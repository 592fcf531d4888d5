"""Spider: a question about a database, judged by the rows of the last query that worked."""

from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.tasks.trial import Trial, json_lines, split
from thinkact.evals.cases import Case

REPORTED = 50


def trials(data: Path, part: str) -> list[Trial]:
    return [
        Trial(
            Case(
                id=f"{row['db_id']}-{row['id']}",
                task=row["question"],
                answer=row["query"],
                scorer="sql",
            ),
            partial(_settings, data / f"spider/database/{row['db_id']}/{row['db_id']}.sqlite"),
        )
        for row in split(json_lines(data / "spider/dev.jsonl"), REPORTED, part)
    ]


def _settings(database: Path, _: Path) -> dict[str, Any]:
    return {"data": [str(database)]}
