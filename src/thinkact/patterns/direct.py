"""One model call, with no tools."""

from dataclasses import dataclass, replace

from thinkact.effects.graph import Graph
from thinkact.patterns.parts import Parts, Pattern


@dataclass(frozen=True)
class Direct(Pattern):
    name = "direct"

    def build(self, parts: Parts) -> Graph:
        return replace(parts, tools=[]).loop()
