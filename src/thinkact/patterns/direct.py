"""The pattern `direct`."""

from dataclasses import dataclass, replace

from thinkact.effects.graph import Graph
from thinkact.patterns.parts import Parts, Pattern


@dataclass(frozen=True)
class Direct(Pattern):
    """One model call, with no tools."""

    name = "direct"

    def build(self, parts: Parts) -> Graph:
        return replace(parts, tools=[]).loop()
