"""Tool calls as plain text, for a terminal or an MCP client's dialogue."""

from collections.abc import Iterator
from typing import Any

from thinkact.journal.contract import FileUse
from thinkact.provenance.source import Source, grouped
from thinkact.text import one_line, printable_json

_PROBLEMS = {
    "approval": "needs approval",
    "unknown_outcome": "may or may not have taken effect",
    "repeat": "has been made before",
}


def call_text(tool: str, arguments: dict[str, Any]) -> str:
    listed = ", ".join(f"{name}={printable_json(value)}" for name, value in arguments.items())
    return f"{tool}({listed})"


def program_text(tool: str, arguments: dict[str, Any]) -> str | None:
    """The code of a call of `run_python`, with the line numbers that its errors refer to."""
    code = arguments.get("code")
    if tool != "run_python" or not isinstance(code, str) or len(arguments) > 1:
        return None
    lines = code.rstrip().split("\n")
    return "\n".join(f"{number:>3} | {line}" for number, line in enumerate(lines, 1))


def question_text(question: dict[str, Any]) -> str:
    """Describe a waiting call. It is never shortened, since this is what a person agrees to."""
    if question["reason"] == "interrupt":
        schema = question.get("response_schema")
        form = f"\nThe form of the answer: {printable_json(schema)}" if schema else ""
        return f"The agent asks: {printable_json(question['value'])}{form}"
    why = [one_line(question["why"], 1000)] if "why" in question else []
    problem = "may repeat an earlier write" if why else _PROBLEMS[question["reason"]]
    why += [one_line(question["description"], 1000)] if "description" in question else []
    lines = (f"  {name}: {printable_json(value)}" for name, value in question["arguments"].items())
    program = program_text(question["tool"], question["arguments"])
    heading = f"The call {question['call_id']} of {question['tool']} {problem}:"
    files = _file_lines(question.get("files", []))
    sources = _source_lines(question["sources"])
    return "\n".join((heading, *([program] if program else lines), *why, *files, *sources))


def file_text(file: FileUse) -> str:
    path = printable_json(file["path"])
    content = f"{file['bytes'] or 0:,} bytes, SHA-256 {(file['sha256'] or '')[:12]}"
    return {
        "attach": f"attaches {path} ({content})",
        "create": f"creates {path}",
        "overwrite": f"overwrites {path}, whose content will be lost ({content})",
    }[file["use"]]


def _file_lines(files: list[FileUse]) -> Iterator[str]:
    if files:
        yield "Files:"
    for file in files:
        yield f"{'!' if file['use'] == 'overwrite' else ' '} {file_text(file)}"


def _source_lines(sources: list[Source]) -> Iterator[str]:
    if sources:
        yield "Where its values came from:"
    for source, values in grouped(sources):
        # Each on one line, so that a value or a file's name cannot pose as another entry.
        listed, where = ", ".join(map(printable_json, values)), one_line(source["where"])
        mark, verdict = ("!", " (doubtful)") if source["doubtful"] else (" ", "")
        yield f"{mark} {one_line(source['argument'])} {listed}: {where}{verdict}"
