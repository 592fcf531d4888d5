"""`Source`: one entry of a waiting call's `sources`."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from typing_extensions import TypedDict  # Pydantic needs this one before Python 3.12.

Origin = Literal["user", "default", "cell", "computed", "saved", "text", "nowhere"]
Role = Literal["destination", "attachment", "mention", "figure"]


class Source(TypedDict):
    """Where one value in a call came from."""

    argument: str
    value: str
    kind: Role
    """A mention is an address or a URL in what is written, which does not say where it goes."""
    origin: Origin
    where: str
    """The same in words. An approver may read them, so they never call the user "you"."""
    table: str | None
    column: str | None
    doubtful: bool


@dataclass(frozen=True)
class Place:
    """Somewhere that a value can come from."""

    origin: Origin
    where: str
    table: str | None = None
    column: str | None = None

    @property
    def is_doubtful(self) -> bool:
        return self.origin in ("text", "nowhere")

    def as_source(self, argument: str, value: str, kind: Role) -> Source:
        return Source(
            argument=argument,
            value=value,
            kind=kind,
            origin=self.origin,
            where=self.where,
            table=self.table,
            column=self.column,
            doubtful=self.is_doubtful,
        )


NOWHERE = Place("nowhere", "not found in the user's messages or in anything read")


def has_only_trusted_destinations(sources: Iterable[Source]) -> bool:
    """Whether there is a destination, and neither one nor an attachment is doubtful."""
    deciding = ("destination", "attachment")
    doubts = [source["doubtful"] for source in sources if source["kind"] in deciding]
    return bool(doubts) and not any(doubts)


def grouped(sources: Iterable[Source]) -> list[tuple[Source, list[str]]]:
    """For display: an argument's values from one place together, and the doubtful ones first."""
    groups: dict[tuple[object, ...], tuple[Source, list[str]]] = {}
    for source in sorted(sources, key=lambda source: not source["doubtful"]):
        key = (source["argument"], source["kind"], source["where"], source["doubtful"])
        groups.setdefault(key, (source, []))[1].append(source["value"])
    return list(groups.values())
