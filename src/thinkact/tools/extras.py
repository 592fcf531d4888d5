"""Checking for an extra's libraries without the wait of importing them."""

from importlib.util import find_spec

from thinkact.errors import missing_extra

_DOCS = ("docx", "lxml", "pdfplumber", "pptx", "pypdfium2", "Stemmer")
_MODULES = {
    "charts": ("matplotlib",),
    "code": ("pydantic_monty",),
    "docs": _DOCS,
    "mcp": ("mcp",),
    "mysql": ("pymysql",),
    "web": (*_DOCS, "ddgs", "trafilatura"),
}


def require_extra(extra: str, feature: str) -> None:
    if not all(map(find_spec, _MODULES[extra])):
        raise missing_extra(feature, extra)
