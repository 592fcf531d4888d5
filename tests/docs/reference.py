"""Writes docs/reference.md from the command and the public names: `make reference`."""

import inspect
from importlib import import_module
from pathlib import Path
from types import MethodType

import typer

from thinkact.cli.app import app

PAGE = Path(__file__).parents[2] / "docs" / "reference.md"
MODULES = ["thinkact", *(f"thinkact.{each}" for each in ("tools", "patterns", "evals", "testing"))]
HEAD = """# Reference

These commands, options and names, with [the variables](command.md#settings) and
[the server's routes](server.md#rest), are the whole public surface. Of a pattern, only its
constructor is public; of a journal, only `close` and the methods of a LangGraph checkpointer.
`make reference` writes this page from the code.
"""


def commands(group=None, prefix=""):
    for name, command in (group or typer.main.get_command(app)).commands.items():
        yield prefix + name, command
        if getattr(command, "commands", None):
            yield from commands(command, f"{name} ")


def table(heads, rows):
    lines = [heads, ["---"] * len(heads), *rows]
    return "".join("| " + " | ".join(c.replace("|", r"\|") for c in row) + " |\n" for row in lines)


def options(command):
    chosen = (each for each in command.params if each.param_type_name == "option")
    return {
        f"`{' '.join(filter(None, (each.opts[0], each.metavar)))}`": (each.help or "")
        + (f" Default: {each.default}." if each.default not in (None, False) else "")
        for each in chosen
    }


def command_sections():
    found = dict(commands())
    shared = options(found["graph"])
    yield "## Agent options\n\n" + table(["Option", "Meaning"], list(shared.items()))
    for name, command in found.items():
        own = options(command)
        given = (each for each in command.params if each.param_type_name == "argument")
        usage = " ".join([name, *((each.metavar or each.name).upper() for each in given)])
        text = command.help
        if "`--outbox DIR`" in own:
            own = {key: value for key, value in own.items() if shared.get(key) != value}
            text += " Takes the [agent options](#agent-options)."
        listed = "\n" + table(["Option", "Meaning"], list(own.items())) if own else ""
        yield f"## thinkact {usage}\n\n{text}\n{listed}"


def call_form(name, value):
    if not inspect.isroutine(value) and not inspect.isclass(value):
        return name
    if inspect.isclass(value) and issubclass(value, Exception):
        return name
    # Pydantic would list every field that a model inherits.
    function = MethodType(value.__init__, value) if inspect.isclass(value) else value
    signature = inspect.signature(function)
    bare = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
    return f"{name}{inspect.Signature(bare)}"


def summary(value):
    text = getattr(value, "description", None) or value.__doc__
    return " ".join(text.split("\n\n")[0].split())


def module_sections():
    for module in map(import_module, MODULES):
        values = {name: getattr(module, name) for name in module.__all__}
        rows = [[f"`{call_form(name, each)}`", summary(each)] for name, each in values.items()]
        yield f"## `{module.__name__}`\n\n" + table(["Name", "What it is"], rows)


def written():
    return "\n".join([HEAD, *command_sections(), *module_sections()])


if __name__ == "__main__":
    PAGE.write_text(written(), encoding="utf-8")
