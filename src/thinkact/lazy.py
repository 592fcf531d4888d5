"""Names that are imported on first use, so that `thinkact --help` does not wait for LangChain."""

from collections.abc import Callable
from importlib import import_module
from typing import Any


def exporter(package: str, **modules: str) -> Callable[[str], Any]:
    """A package's `__getattr__`, given the module in which each name lives."""

    def load(name: str) -> Any:
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(f"{package}.{modules[name]}"), name)

    return load
