"""A thread's waiting calls as one table, in which what they all share is said once."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from thinkact.provenance.source import Source

Call = dict[str, Any]
_MAX_ORIGINS = 8
_MAX_NARROW_CHARS = 40


@dataclass
class Row:
    call: Call
    sources: list[Source]
    """Those that are not said above the table."""
    has_files: bool
    """Whether it has files that are not listed above the table."""

    @property
    def is_doubtful(self) -> bool:
        return any(source["doubtful"] for source in self.sources)

    @property
    def overwrites(self) -> bool:
        return any(file["use"] == "overwrite" for file in self.call.get("files", ()))


@dataclass
class Batch:
    tools: list[str]
    common: dict[str, Any]
    """The arguments that are the same in every call."""
    columns: dict[str, bool]
    """The other arguments, each with whether it has long values."""
    common_sources: list[Source]
    """Those of the values that are in every call."""
    origins: dict[tuple[str, str], int]
    """How many rows have a trusted value in an argument from a place, by those two."""
    has_common_files: bool
    rows: list[Row]

    @classmethod
    def of(cls, calls: Sequence[Call]) -> "Batch":
        tools = list(dict.fromkeys(call["tool"] for call in calls))
        arguments = [call["arguments"] for call in calls]
        common, columns = {}, {}
        for name in dict.fromkeys(name for given in arguments for name in given):
            # As JSON, since Python takes 1, 1.0 and True for equal.
            texts = [json.dumps(a[name], ensure_ascii=False) for a in arguments if name in a]
            if len(texts) == len(calls) and len(set(texts)) == 1:
                common[name] = arguments[0][name]
            else:
                columns[name] = max(map(len, texts)) > _MAX_NARROW_CHARS
        shared = [s for s in calls[0]["sources"] if all(s in call["sources"] for call in calls)]
        own = [[source for source in call["sources"] if source not in shared] for call in calls]
        origins = _commonest_origins(own)
        has_common_files = all(call.get("files") == calls[0].get("files") for call in calls)
        rows = [
            Row(
                call,
                [s for s in sources if s["doubtful"] or _origin(s) not in origins],
                has_files=bool(call.get("files")) and not has_common_files,
            )
            for call, sources in zip(calls, own, strict=True)
        ]
        return cls(tools, common, columns, shared, origins, has_common_files, rows)


def split_waiting(pending: Sequence[Call]) -> tuple[list[Call], Batch | None]:
    """The calls that get a card each, and the table of the approvals if there are several."""
    approvals = [call for call in pending if _fits_table(call)]
    if len(approvals) < 2:
        return list(pending), None
    return [call for call in pending if not _fits_table(call)], Batch.of(approvals)


def _fits_table(call: Call) -> bool:
    """A row is approved, edited or rejected, and has no room for a description."""
    has_choices = "choices" not in call or {"approve", "edit", "reject"} <= {*call["choices"]}
    return call["reason"] == "approval" and has_choices and "description" not in call


def _origin(source: Source) -> tuple[str, str]:
    return source["argument"], source["where"]


def _commonest_origins(rows: list[list[Source]]) -> dict[tuple[str, str], int]:
    counts = Counter[tuple[str, str]]()
    for sources in rows:
        counts.update({_origin(source): 1 for source in sources if not source["doubtful"]})
    return dict(counts.most_common(_MAX_ORIGINS))
