"""Checking for an extra's libraries without the wait of importing them."""

from importlib.util import find_spec

from thinkact.errors import missing_extra

_MODULES = {
    "charts": ("matplotlib",),
    "docs": ("lxml", "pypdf", "Stemmer"),
    "mcp": ("mcp",),
    "mysql": ("pymysql",),
    "web": ("ddgs", "lxml", "pypdf", "Stemmer", "trafilatura"),
}


def require_extra(extra: str, feature: str) -> None:
    if not all(map(find_spec, _MODULES[extra])):
        raise missing_extra(feature, extra)
