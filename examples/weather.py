"""A typed tool: the annotations are the model's schema, and arguments are checked against them.

python examples/weather.py [MODEL]

The readings are made up. For real ones, use get_weather from thinkact.tools.web_tools().
"""

import sys
from typing import Literal

from langchain_core.language_models import BaseChatModel
from langchain_core.tools import ToolException

from thinkact import create_agent, tool

CELSIUS = {"Lisbon": 20, "Oslo": -5, "Shanghai": 10}


@tool(effect="read", timeout=10)
def temperature(city: str, unit: Literal["celsius", "fahrenheit"] = "celsius") -> str:
    """Get the temperature in a city now."""
    if city not in CELSIUS:
        raise ToolException(f"There is no station in {city}. There are: {', '.join(CELSIUS)}.")
    degrees = CELSIUS[city] if unit == "celsius" else CELSIUS[city] * 9 / 5 + 32
    return f"{degrees:g} degrees {unit} in {city}"


def main(model: str | BaseChatModel = "local") -> None:
    agent = create_agent(model, [temperature])
    question = {"messages": [("user", "How warm is it in Lisbon, in Fahrenheit?")]}
    for state in agent.stream(question, stream_mode="values"):
        state["messages"][-1].pretty_print()


if __name__ == "__main__":
    main(*sys.argv[1:])
