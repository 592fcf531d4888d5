"""Showing and exporting a thread's trace."""

import os
import sys
from pathlib import Path

from rich.console import Console
from rich.text import Text
from rich.tree import Tree

from thinkact.cli.display import call_text
from thinkact.errors import SetupError
from thinkact.journal.saver import Journal
from thinkact.runs.result import read_result
from thinkact.runs.traces import model_calls, prompt_json, read_trace
from thinkact.text import printable, printable_json
from thinkact.trace.labels import duration, facts
from thinkact.trace.spans import Span

_STYLES = {"run": "bold", "step": "", "model": "magenta", "tool": "cyan", "wait": "yellow"}


def trace(
    journal: Journal, thread: str, as_json: bool, html: Path | None, step: int | None
) -> None:
    result = read_result(journal, thread)
    runs = read_trace(journal, thread, result.messages)
    if step is not None:
        _show_prompts(journal, thread, runs, step, as_json)
    elif html:
        from thinkact.views.export import trace_html

        write_privately(html, trace_html(journal, thread, result, runs))
        print(f"Wrote {printable(str(html))}.", file=sys.stderr)
    elif as_json:
        print(printable_json({"thread": thread, "runs": [each.as_json() for each in runs]}))
    elif not runs:
        print("The thread has no spans: no step of it has ended, or they were pruned.")
    else:
        Console().print(*map(_drawn, runs))


def _drawn(span: Span) -> Tree:
    name = span.name if span.kind == "step" else f"{span.kind} {span.name}"
    label = Text.assemble(
        (printable(name), _STYLES[span.kind]),
        ("  " + printable(" · ".join([duration(span.seconds), *facts(span)])), "dim"),
    )
    for said in (*span.details.get("retried_after", ()), span.details.get("error")):
        if said and not span.children:
            label.append(f"\n{printable(said)}", "red")
    tree = Tree(label, guide_style="dim")
    tree.children = [_drawn(each) for each in span.children]
    return tree


def _show_prompts(
    journal: Journal, thread: str, runs: list[Span], step: int, as_json: bool
) -> None:
    stored = (journal.spans.prompt(thread, each.id or 0) for each in model_calls(runs, step))
    prompts = [prompt_json(each) for each in stored if each]
    if not prompts:
        raise SetupError(f"No model call led to step {step}. See: thinkact trace {thread}")
    if as_json:
        return print(printable_json({"thread": thread, "step": step, "prompts": prompts}))
    console = Console(highlight=False)
    for number, prompt in enumerate(prompts, 1):
        parts = [
            (each["role"], [each["text"], *(call_text(c["tool"], c["arguments"]) for c in calls)])
            for each in prompt["messages"]
            for calls in [each.get("calls", ())]
        ]
        parts += [(name, [printable_json(value)]) for name, value in prompt["options"].items()]
        console.out(f"Model call {number} of {len(prompts)}", style="bold")
        for heading, lines in (*parts, ("raw reply", [prompt["reply"]])):
            if text := "\n".join(filter(None, lines)):
                console.out(printable(heading), style="cyan")
                console.out("  " + printable(text).replace("\n", "\n  "))
    return None


def write_privately(path: Path, text: str) -> None:
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
        with os.fdopen(descriptor, "w", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise SetupError(f"Cannot write {path}: {error.strerror}. Check the path.") from None
