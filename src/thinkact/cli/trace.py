"""The command `trace`."""

import sys
from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.console import Console
from rich.text import Text
from rich.tree import Tree

from thinkact.cli.errors import report_errors
from thinkact.cli.options import JournalOption, Json, ThreadArgument
from thinkact.cli.threads import open_existing_journal, write_private_file
from thinkact.errors import SetupError
from thinkact.text import printable, printable_json
from thinkact.views.call_text import call_text, program_text

if TYPE_CHECKING:
    from thinkact.trace.spans import Span

_STYLES = {"run": "bold", "step": "", "model": "magenta", "tool": "cyan", "wait": "yellow"}
_MAX_ALIKE = 3


@report_errors()
def trace(
    thread: ThreadArgument,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Write it as a page.")] = None,
    prompt: Annotated[
        int | None, typer.Option(metavar="STEP", help="Show the exact prompt of this step.")
    ] = None,
    journal: JournalOption = None,
    as_json: Json = False,
) -> None:
    """Show a thread's runs as trees of spans."""
    from thinkact.runs.result import read_result
    from thinkact.runs.traces import model_calls, prompts_of, read_trace

    with open_existing_journal(journal) as saver:
        result = read_result(saver, thread)
        runs = read_trace(saver, thread, result.messages)
        if prompt is not None:
            prompts = prompts_of(saver, thread, model_calls(runs, prompt))
            _print_prompts(thread, prompt, prompts, as_json)
        elif html:
            from thinkact.views.render import trace_html

            write_private_file(html, trace_html(saver, thread, result, runs))
            print(f"Wrote {printable(str(html))}.", file=sys.stderr)
        elif as_json:
            print(printable_json({"thread": thread, "runs": [run.as_json() for run in runs]}))
        elif not runs:
            print("The thread has no spans: no step of it has ended, or they were pruned.")
        else:
            Console().print(*map(_tree, runs))


def _tree(*alike: "Span") -> Tree:
    """One span and its children, or one line for several spans that ended alike."""
    from thinkact.trace.labels import duration, facts

    span, seconds = alike[0], [span.seconds for span in alike]
    name = span.name if span.kind == "step" else f"{span.kind} {span.name}"
    name += f" ({len(alike):,} times)" if alike[1:] else ""
    # Calls run one after another, but wait side by side.
    took = duration(max(seconds) if span.kind == "wait" else sum(seconds))
    summary = printable(" · ".join([took, *facts(span)]))
    label = Text.assemble((printable(name), _STYLES[span.kind]), (f"  {summary}", "dim"))
    for error in (*span.details.get("retried_after", ()), span.details.get("error")):
        if error and not span.children:
            label.append(f"\n{printable(error)}", "red")
    tree = Tree(label, guide_style="dim")
    tree.children = [_tree(*children) for children in _grouped_children(span)]
    return tree


def _grouped_children(parent: "Span") -> list[list["Span"]]:
    """A program's many calls of one tool are one group, apart from those that ended otherwise."""
    from thinkact.trace.labels import facts

    groups = defaultdict(list)
    for at, span in enumerate(parent.children):
        is_inner = parent.kind == "tool" and span.kind in ("tool", "wait")
        ending = (span.kind, span.name, span.details.get("error"), *facts(span))
        groups[ending if is_inner else (at,)].append(span)
    many = [spans for spans in groups.values() if len(spans) > _MAX_ALIKE]
    single = [[span] for spans in groups.values() if len(spans) <= _MAX_ALIKE for span in spans]
    return sorted([*single, *many], key=lambda spans: spans[0].started)


def _print_prompts(
    thread: str, position: int, stored: list[tuple["Span", Any]], as_json: bool
) -> None:
    prompts = [
        prompt | ({"error": span.details["error"]} if "error" in span.details else {})
        for span, prompt in stored
    ]
    if not prompts:
        raise SetupError(f"No model call led to step {position}. See: thinkact trace {thread}")
    if as_json:
        print(printable_json({"thread": thread, "step": position, "prompts": prompts}))
        return
    console = Console(highlight=False)

    def print_section(heading: str, *lines: str) -> None:
        if text := "\n".join(filter(None, lines)):
            console.out(printable(heading), style="cyan")
            console.out("  " + printable(text).replace("\n", "\n  "))

    for number, prompt in enumerate(prompts, 1):
        console.out(f"Model call {number} of {len(prompts)}", style="bold")
        for message in prompt["messages"]:
            made = [(call["tool"], call["arguments"]) for call in message.get("calls", ())]
            calls = [program_text(*call) or call_text(*call) for call in made]
            files = [f"[Attached: {file['name']}]" for file in message.get("attachments", ())]
            print_section(message["role"], message["text"], *files, *calls)
        for name, value in prompt["options"].items():
            print_section(name, printable_json(value))
        print_section("raw reply", prompt["reply"])
        print_section("error", prompt.get("error", ""))
