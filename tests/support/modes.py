"""The four ways to run a graph. Each gives the final state, with any `__interrupt__`."""

import asyncio

_STREAMS = ["values", "messages", "updates"]


def invoke(graph, given, config=None, **options):
    return graph.invoke(given, config, **options)


def ainvoke(graph, given, config=None, **options):
    return asyncio.run(graph.ainvoke(given, config, **options))


def stream(graph, given, config=None, **options):
    return _final_state(graph.stream(given, config, stream_mode=_STREAMS, **options))


def astream(graph, given, config=None, **options):
    async def events():
        return [e async for e in graph.astream(given, config, stream_mode=_STREAMS, **options)]

    return _final_state(asyncio.run(events()))


def _final_state(events):
    state, interrupts = {}, []
    for kind, event in events:
        if kind == "values":
            state = {key: value for key, value in event.items() if key != "__interrupt__"}
        elif kind == "updates":
            interrupts += event.get("__interrupt__", ())
    return {**state, "__interrupt__": interrupts} if interrupts else state


MODES = [invoke, ainvoke, stream, astream]


def says(text):
    return {"messages": [("user", text)]}


def on(thread):
    return {"configurable": {"thread_id": thread}}
