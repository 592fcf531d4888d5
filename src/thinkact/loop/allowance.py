"""An agent that runs as another's tool spends that one's limits as well as its own."""

import time
from contextvars import ContextVar
from dataclasses import dataclass, field, replace

from thinkact.effects.run import current_run
from thinkact.loop.limits import Limits, Spent

limits_of_caller: ContextVar[Limits] = ContextVar("thinkact_limits_of_caller")
allowance: ContextVar["Allowance | None"] = ContextVar("thinkact_allowance", default=None)


@dataclass(frozen=True)
class Allowance:
    call_id: str
    parallel_calls: list[str]
    """Of the caller's step, this one among them."""
    limits: Limits
    before: Spent
    outer: "Allowance | None"
    started: float = field(default_factory=time.monotonic)

    @property
    def counts_cost(self) -> bool:
        return self.limits.cost is not None or bool(self.outer and self.outer.counts_cost)

    def reached(self, own: Spent) -> str | None:
        """The first limit of any caller that is used up."""
        inside = current_run().spent_inside
        inside[self.call_id] = own.usage()
        total = replace(self.before, seconds=self.before.seconds + time.monotonic() - self.started)
        for call_id in self.parallel_calls:
            total.include(inside.get(call_id, {}))
        return total.reached(self.limits) or (self.outer.reached(total) if self.outer else None)
