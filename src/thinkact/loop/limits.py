"""What a run may use, and what it has used."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage

from thinkact.effects.marks import NESTED, STAMP
from thinkact.errors import SetupError
from thinkact.protocols.usage import Charge
from thinkact.trace.prices import price, token_counts


@dataclass(frozen=True, kw_only=True)
class Limits:
    """Limits of one run, which lasts from a user's message to the answer. None is no limit."""

    model_calls: int | None = 25
    tokens: int | None = None
    """Input and output together."""
    cost: float | None = None
    """In US dollars, at the provider's list price."""
    seconds: float | None = None
    """Of work: the time spent waiting for a person does not count."""
    context_tokens: int | None = None
    """The model's window. By default it is taken from the model."""
    tool_seconds: float = 120
    """For a tool that declares no timeout."""
    result_chars: int = 8000
    """A longer result is shown in pages."""

    def __post_init__(self) -> None:
        for each in fields(self):
            value = getattr(self, each.name)
            if value is None and each.name not in ("tool_seconds", "result_chars"):
                continue
            is_count = each.name in ("model_calls", "tokens", "context_tokens", "result_chars")
            is_number = isinstance(value, int if is_count else int | float)
            if not (is_number and not isinstance(value, bool) and value > 0):
                kind = "whole number" if is_count else "number"
                raise SetupError(f"The limit {each.name} must be a positive {kind}, not {value!r}.")


@dataclass
class Spent:
    """Kept in each of the model's messages, so that it outlasts a pause, a crash or a fork."""

    run: str = ""
    model_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float = 0
    seconds: float = 0
    stop_reason: str | None = None

    @classmethod
    def in_run(cls, messages: Sequence[BaseMessage], *, is_under_way: bool = False) -> "Spent":
        """In a run that `is_under_way`, a message that middleware added starts no new count."""
        task = None
        nested: list[dict[str, Any]] = []
        for message in reversed(messages):
            stamp = message.response_metadata.get(STAMP) if isinstance(message, AIMessage) else None
            if stamp:
                spent = cls(**{e.name: stamp[e.name] for e in fields(cls) if e.name in stamp})
                for usage in nested:
                    spent.include(usage)
                return spent
            if NESTED in message.response_metadata:
                nested.append(message.response_metadata[NESTED]["usage"])
            if isinstance(message, HumanMessage):
                task = task or message
                if not is_under_way:
                    break
        return cls(run=(task and task.id) or "")

    def stamp(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if value or key == "run"}

    def usage(self) -> dict[str, Any]:
        """What counts against a caller's limits too. Its time has been counted by its own clock."""
        names = ("model_calls", "input_tokens", "output_tokens", "cost")
        return {name: getattr(self, name) for name in names}

    def include(self, usage: dict[str, Any]) -> None:
        for name, value in usage.items():
            setattr(self, name, getattr(self, name) + value)

    def add(self, charges: Sequence[Charge], *, with_cost: bool) -> None:
        for charge in charges:
            self.model_calls += 1
            self.input_tokens += charge.usage["input_tokens"]
            self.output_tokens += charge.usage["output_tokens"]
            if with_cost and not charge.is_free:
                self.cost += _price(charge)

    def reached(self, limits: Limits) -> str | None:
        used = {
            "model_calls": self.model_calls,
            "tokens": self.input_tokens + self.output_tokens,
            "cost": self.cost,
            "seconds": self.seconds,
        }
        over = (name for name, value in used.items() if value >= (getattr(limits, name) or 1e300))
        return next(over, None)


def _price(charge: Charge) -> float:
    cost = price(charge.model_name, token_counts(charge.usage))
    if cost is None:
        raise SetupError(
            f"The price of {charge.model_name} is not known, so a cost limit cannot be kept. "
            "Limit tokens instead."
        )
    return cost
