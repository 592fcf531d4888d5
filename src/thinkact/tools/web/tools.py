"""All the tools that use the web."""

from langchain_core.tools import BaseTool

from thinkact.tools.extras import require


def web_tools(*, searxng: str | None = None) -> list[BaseTool]:
    """`search_web`, `fetch_page`, `search_wikipedia`, `lookup_wikipedia` and `get_weather`."""
    require("web", "Using the web")
    from thinkact.tools.web.pages import page_tool
    from thinkact.tools.web.search import search_tool
    from thinkact.tools.web.weather import weather_tool
    from thinkact.tools.web.wikipedia import wikipedia_tools

    return [search_tool(searxng=searxng), page_tool(), *wikipedia_tools(), weather_tool()]
