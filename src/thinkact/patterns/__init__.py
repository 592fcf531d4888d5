"""ReAct and its relatives. `create_agent(pattern=...)` takes one of these, or its name."""

from thinkact.patterns.act import Act
from thinkact.patterns.cot import ChainOfThought
from thinkact.patterns.direct import Direct
from thinkact.patterns.plan_execute import PlanExecute
from thinkact.patterns.react import ReAct
from thinkact.patterns.reflexion import Reflexion
from thinkact.patterns.rewoo import ReWOO
from thinkact.patterns.supervisor import Specialist, Supervisor

__all__ = [
    "Act",
    "ChainOfThought",
    "Direct",
    "PlanExecute",
    "ReAct",
    "ReWOO",
    "Reflexion",
    "Specialist",
    "Supervisor",
]
