"""Tools as typed Python functions, for the model that writes a program."""

import builtins
import keyword
import re
from textwrap import indent
from typing import Any

from langchain_core.tools import BaseTool

from thinkact.models.tool_calling.schemas import ToolSchema, schema_of
from thinkact.tools.code.values import return_type

_PYTHON_TYPES = {
    "string": "str",
    "integer": "int",
    "number": "float",
    "boolean": "bool",
    "null": "None",
    "object": "dict",
    "array": "list",
}


def function_name(tool: BaseTool) -> str:
    """The tool's name, as far as Python allows it and has no function of that name itself."""
    name = re.sub(r"\W|^(?=\d)", "_", tool.name)
    return f"{name}_" if keyword.iskeyword(name) or hasattr(builtins, name) else name


def schema_for(tool: BaseTool) -> ToolSchema:
    schema = schema_of(tool)
    assert schema
    return schema


def signature(tool: BaseTool, with_docstring: bool) -> str:
    schema = schema_for(tool)
    fields = {name: f if isinstance(f, dict) else {} for name, f in schema.properties.items()}
    parameters = [
        _parameter(name, field, name in schema.required) for name, field in fields.items()
    ]
    listed = ", ".join(["*", *parameters]) if parameters else ""
    heading = f"def {function_name(tool)}({listed}) -> {_name_of(return_type(tool))}"
    if not with_docstring:
        return heading
    about = [f"{name}: {f['description']}" for name, f in fields.items() if f.get("description")]
    docstring = "\n".join([schema.description, *about])
    return f"{heading}:\n" + indent(f'"""{docstring}"""', "    ")


def _parameter(name: str, field: dict[str, Any], is_required: bool) -> str:
    default = "" if is_required else f" = {field['default']!r}" if "default" in field else " = ..."
    return f"{name}: {_python_type(field)}{default}"


def _python_type(schema: Any) -> str:
    if not isinstance(schema, dict):
        return "Any"
    if "enum" in schema:
        return f"Literal[{', '.join(map(repr, schema['enum']))}]"
    if options := schema.get("anyOf") or schema.get("oneOf"):
        return " | ".join(map(_python_type, options))
    if "items" in schema:
        return f"list[{_python_type(schema['items'])}]"
    if fields := schema.get("properties"):
        return "{" + ", ".join(f"{k!r}: {_python_type(f)}" for k, f in fields.items()) + "}"
    declared = schema.get("type", "")
    types = [declared] if isinstance(declared, str) else declared
    return " | ".join(_PYTHON_TYPES.get(name, "Any") for name in types)


def _name_of(annotation: Any) -> str:
    name = annotation.__name__ if isinstance(annotation, type) else str(annotation)
    return re.sub(r"\w+\.", "", name).replace("NoneType", "None")
