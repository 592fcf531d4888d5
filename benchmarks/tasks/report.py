"""The table and the plot."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from thinkact.evals.summary import interval

_OURS, _PEER, _PATTERN = "#1f6feb", "#8c959f", "#a5c8f5"
_PEERS = {"langchain": "LangChain", "smolagents": "smolagents"}


@dataclass
class Row:
    title: str
    solver: str
    records: list[dict[str, Any]]

    def sum(self, name: str) -> Any:
        return sum(each[name] for each in self.records)

    @property
    def label(self) -> str:
        return _PEERS.get(self.solver) or f"thinkact {self.solver}".removesuffix(" react")

    @property
    def interval(self) -> tuple[float, float]:
        return interval(self.sum("solved"), len(self.records))


def table(rows: list[Row]) -> str:
    lines = [
        "| Set | Solver | Solved | 95% interval | Tokens per solved | Seconds per solved |",
        "|---|---|---|---|---|---|",
    ]
    for row in rows:
        solved, total = row.sum("solved"), len(row.records)
        costs = (
            f"{row.sum(each) / solved:,.0f}" if solved else "-" for each in ("tokens", "seconds")
        )
        share = f"{solved}/{total}, {solved / total:.0%}"
        cells = (row.title, row.label, share, "{:.0%} to {:.0%}".format(*row.interval), *costs)
        lines.append(f"| {' | '.join(cells)} |")
    wrong = [f"{row.label} {row.sum('wrong_effects')}" for row in rows if row.title == "Jobs"]
    if wrong:
        lines += ["", f"Mails and writes that were wrong or not asked for: {', '.join(wrong)}."]
    if sampled := list(_on_samples(rows)):
        lines += ["", f"Of the cases that smolagents got, thinkact solved {', '.join(sampled)}."]
    return "\n".join(lines)


def _on_samples(rows: list[Row]) -> Iterator[str]:
    ours = {row.title: row.records for row in rows if row.solver == "react"}
    for row in rows:
        if row.solver == "smolagents" and len(row.records) < len(ours.get(row.title, ())):
            cases = {each["case"] for each in row.records}
            solved = sum(each["solved"] for each in ours[row.title] if each["case"] in cases)
            yield f"{solved}/{len(cases)} in {row.title}"


def plot(rows: list[Row], path: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import PercentFormatter

    figure = Figure(figsize=(8, 1 + 0.28 * len(rows)), layout="constrained")
    axes, places, place = figure.subplots(), [], 0.0
    for number, row in enumerate(rows):
        place += 1 + 0.5 * (row.title != rows[number - 1].title)
        places.append(place)
        share, (low, high) = row.sum("solved") / len(row.records), row.interval
        colour = _PEER if row.solver in _PEERS else _OURS if row.solver == "react" else _PATTERN
        whiskers = [[max(0, share - low)], [max(0, high - share)]]
        axes.barh(place, share, color=colour, xerr=whiskers, error_kw={"linewidth": 0.8})
    axes.set_yticks(places, [f"{row.title}: {row.label}" for row in rows])
    axes.set(xlim=(0, 1), ylim=(place + 1, 0.5), xlabel="Solved, with its 95% interval")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)
