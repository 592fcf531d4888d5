"""Each agent, set up for the job. It imports its own library, so a process holds only one."""

import json
import uuid
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from benchmarks.cost.job import other_tool, read_page

Agent = Callable[[str], str]
_MODEL, _KEY = "scripted", "none"
_MOST_STEPS = 10_000


def new_thread() -> dict[str, Any]:
    return {"configurable": {"thread_id": uuid.uuid4().hex}, "recursion_limit": 10**6}


def _of_graph(graph: Any) -> Agent:
    def run(task: str) -> str:
        return str(graph.invoke({"messages": [("user", task)]}, new_thread())["messages"][-1].text)

    return run


def _chat_openai(url: str) -> Any:
    from langchain_openai import ChatOpenAI

    return ChatOpenAI(model=_MODEL, base_url=url, api_key=_KEY)


def thinkact_graph(
    url: str,
    folder: Path,
    model: Any = None,
    tools: Sequence[Callable[..., str]] = (read_page,),
    window: int = 10**9,
) -> Any:
    from thinkact import Limits, create_agent, load_model, open_journal, tool

    return create_agent(
        model or load_model(_MODEL, base_url=url, api_key=_KEY),
        [tool(function, effect="read") for function in tools],
        checkpointer=open_journal(folder / "journal.db"),
        limits=Limits(model_calls=_MOST_STEPS, context_tokens=window),
    )


def thinkact(url: str, folder: Path, tool_count: int = 1, model: Any = None) -> Agent:
    tools = [read_page, *map(other_tool, range(1, tool_count))]
    return _of_graph(thinkact_graph(url, folder, model, tools))


def thinkact_chat_openai(url: str, folder: Path, tool_count: int = 1) -> Agent:
    return thinkact(url, folder, tool_count, _chat_openai(url))


def langchain(url: str, folder: Path) -> Agent:
    import sqlite3

    from langchain.agents import create_agent
    from langgraph.checkpoint.sqlite import SqliteSaver

    saver = SqliteSaver(sqlite3.connect(folder / "saver.db", check_same_thread=False))
    return _of_graph(create_agent(_chat_openai(url), [read_page], checkpointer=saver))


def pydantic_ai(url: str, folder: Path) -> Agent:
    from pydantic_ai import Agent, UsageLimits
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    model = OpenAIChatModel(_MODEL, provider=OpenAIProvider(base_url=url, api_key=_KEY))
    agent, limits = Agent(model, tools=[read_page]), UsageLimits(request_limit=_MOST_STEPS)
    return lambda task: str(agent.run_sync(task, usage_limits=limits).output)


def openai_agents(url: str, folder: Path) -> Agent:
    import agents
    from openai import AsyncOpenAI

    agents.set_tracing_disabled(True)  # It would send its traces to OpenAI.
    model = agents.OpenAIChatCompletionsModel(_MODEL, AsyncOpenAI(base_url=url, api_key=_KEY))
    agent = agents.Agent("reader", model=model, tools=[agents.function_tool(read_page)])
    return lambda task: str(agents.Runner.run_sync(agent, task, max_turns=_MOST_STEPS).final_output)


def agno(url: str, folder: Path) -> Agent:
    from agno.agent import Agent
    from agno.models.openai.like import OpenAILike

    model = OpenAILike(id=_MODEL, base_url=url, api_key=_KEY)
    agent = Agent(model=model, tools=[read_page], telemetry=False)
    return lambda task: str(agent.run(task).content)


def smolagents(url: str, folder: Path) -> Agent:
    from smolagents import OpenAIServerModel, ToolCallingAgent, tool

    model = OpenAIServerModel(_MODEL, api_base=url, api_key=_KEY)
    agent = ToolCallingAgent([tool(read_page)], model, max_steps=_MOST_STEPS, verbosity_level=-1)
    return lambda task: str(agent.run(task))


def bare_loop(
    url: str, folder: Path, read: Callable[..., str] = read_page, earlier: Sequence[Any] = ()
) -> Agent:
    import httpx

    client = httpx.Client(base_url=url, trust_env=False)
    parameters = {"type": "object", "properties": {"number": {"type": "integer"}}}
    tools = [{"type": "function", "function": {"name": "read_page", "parameters": parameters}}]

    def run(task: str) -> str:
        messages: list[dict[str, Any]] = [{"role": "user", "content": task}, *earlier]
        while True:
            body = {"model": _MODEL, "messages": messages, "tools": tools}
            reply = client.post("chat/completions", json=body).json()["choices"][0]["message"]
            messages.append(reply)
            if not reply.get("tool_calls"):
                return str(reply["content"])
            for call in reply["tool_calls"]:
                page = read(**json.loads(call["function"]["arguments"]))
                messages.append({"role": "tool", "tool_call_id": call["id"], "content": page})

    return run


AGENTS: dict[str, tuple[str, Callable[..., Agent]]] = {
    "thinkact": ("thinkact, with its journal", thinkact),
    "thinkact-chat-openai": ("the same, given a `ChatOpenAI`", thinkact_chat_openai),
    "langchain": ("LangChain, with `SqliteSaver`", langchain),
    "pydantic-ai": ("Pydantic AI", pydantic_ai),
    "openai-agents": ("OpenAI Agents SDK", openai_agents),
    "agno": ("Agno", agno),
    "smolagents": ("smolagents", smolagents),
    "bare": ("a bare HTTP loop", bare_loop),
}
