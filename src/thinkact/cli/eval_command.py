"""The arguments of `eval`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from thinkact.cli.options import PATTERN_NAMES, Json, in_panel, with_settings
from thinkact.cli.reporting import reported

_option = in_panel("Evaluation")
Several = list[str] | None


@with_settings
def evaluate(
    cases: Annotated[Path, typer.Argument(help='JSON Lines of {"task", "answer"}.')],
    flags: dict[str, Any],
    pattern: Annotated[Several, _option(f"Any of {PATTERN_NAMES}; repeatable.", "P,...")] = None,
    protocol: Annotated[
        Several, _option("auto, native, json or text; repeatable.", "P,...")
    ] = None,
    model: Annotated[Several, _option("As for run; repeatable.", "SPEC,...")] = None,
    scorer: Annotated[
        str | None, _option("exact, contains, f1, number, sql or FILE.py:name.", "NAME")
    ] = None,
    real_writes: Annotated[
        bool, _option("Run write tools, unasked, and not only record them.", None, "--real-writes")
    ] = False,
    fail_under: Annotated[
        float | None, _option("Exit with 1 if fewer are solved.", "PERCENT", min=0, max=100)
    ] = None,
    log: Annotated[
        Path | None, _option("Keep which cases have run, and never run them again.", "FILE")
    ] = None,
    fresh: Annotated[bool, _option("Forget the cases that have run.", None, "--fresh")] = False,
    as_json: Json = False,
) -> None:
    """Run cases under one or more patterns, protocols and models, and compare them."""
    with reported():
        from thinkact.cli import evaluating

        percent = evaluating.as_percent(fail_under)
        axes = {"pattern": pattern, "protocol": protocol, "model": model}
        rows = evaluating.Evaluation(cases, flags, axes, scorer, real_writes, log, fresh).run()
        evaluating.show(rows, as_json, flags["journal"])
        if not evaluating.check_threshold(rows, percent):
            raise typer.Exit(1)
