"""From what follows `local:` to a GGUF file on disk, downloaded and converted once."""

import hashlib
import logging
import os
import re
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path
from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn, TimeRemainingColumn

from thinkact.errors import SetupError

DEFAULT_REPO = "Qwen/Qwen3-4B-GGUF"
FALLBACK_REPO = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
_PREFERRED_QUANTS = ("q4_k_m", "q8_0")
_CONVERSION_INPUT = re.compile(
    r"(config|generation_config|tokenizer|tokenizer_config|special_tokens_map)\.json"
    r"|chat_template\.jinja|model[^/]*\.safetensors"
)

log = logging.getLogger("thinkact")


def find_weights(source: str) -> tuple[Path, str]:
    """The GGUF file for a file, a folder, a hub repository or "" (the default), and its name."""
    if not source:
        return _default()
    path = Path(source).expanduser()
    if path.is_dir():
        return _from_folder(path.resolve()), path.resolve().name
    if path.is_file():
        return path, path.stem
    if source.endswith(".gguf") or not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", source):
        raise SetupError(
            f"There is no model at {source}. Use local:FILE.gguf, local:FOLDER or local:HUB/REPO."
        )
    return _from_hub(source), source


def cache_folder() -> Path:
    return Path(os.environ.get("THINKACT_MODELS") or user_cache_path("thinkact") / "models")


def _cached(name: str) -> Path:
    return cache_folder() / f"{name.replace('/', '--')}.gguf"


def _default() -> tuple[Path, str]:
    refusal = _cached(DEFAULT_REPO).with_suffix(".refused")
    # The refusal is remembered, so that later runs need no network.
    if _cached(DEFAULT_REPO).exists() or not refusal.exists():
        from thinkact.models.hub import HubRefused

        try:
            return _from_hub(DEFAULT_REPO), DEFAULT_REPO
        except HubRefused:
            pass
    log.warning("The hub refused %s; using %s instead.", DEFAULT_REPO, FALLBACK_REPO)
    fallback = _from_hub(FALLBACK_REPO)
    # Only now: a proxy or a stale token that refuses everything says nothing of the default.
    if not refusal.exists():
        refusal.touch()
    return fallback, FALLBACK_REPO


def _from_hub(repo: str) -> Path:
    target = _cached(repo)
    if target.exists():
        return target
    from thinkact.models import hub

    with _sole_maker(target):
        if target.exists():
            return target
        files = hub.list_files(repo)
        folder = target.with_suffix(".download")
        ready_made = _choose_gguf(files)
        wanted = [ready_made] if ready_made else list(filter(_CONVERSION_INPUT.fullmatch, files))
        for name in sorted(wanted, key=lambda name: name.endswith(".safetensors")):
            with _progress(f"Downloading {repo}: {name}") as report:
                hub.download(repo, name, folder / Path(name).name, report)
        if ready_made:
            (folder / Path(ready_made).name).replace(target)
        else:
            _convert(folder, target, repo)
        shutil.rmtree(folder)
    return target


def _from_folder(folder: Path) -> Path:
    if ready_made := _choose_gguf([path.name for path in folder.iterdir()]):
        return folder / ready_made
    stamp = [(str(path), path.stat().st_mtime_ns) for path in sorted(folder.glob("*.safetensors"))]
    target = _cached(f"{folder.name}-{hashlib.sha256(repr(stamp).encode()).hexdigest()[:12]}")
    with _sole_maker(target):
        if not target.exists():
            _convert(folder, target, str(folder))
    return target


def _choose_gguf(files: list[str]) -> str | None:
    whole = sorted(
        name
        for name in files
        if name.endswith(".gguf") and not re.search(r"mmproj|-\d+-of-\d+", name)
    )
    preferred = [name for quant in _PREFERRED_QUANTS for name in whole if quant in name.lower()]
    return next(iter(preferred + whole), None)


def _convert(folder: Path, target: Path, name: str) -> None:
    from thinkact.models.convert import convert

    if not any(folder.glob("*.safetensors")):
        raise SetupError(f"{name} holds neither a one-part .gguf file nor .safetensors weights.")
    with _progress(f"Converting {name} to Q8_0") as report:
        convert(folder, target, report)


@contextmanager
def _sole_maker(target: Path) -> Iterator[None]:
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(target.with_suffix(".lock")):
            yield
    except OSError as error:
        raise SetupError(
            f"Cannot write to {target.parent}: {error.strerror}. "
            "Set THINKACT_MODELS to a folder with room for the model."
        ) from error


@contextmanager
def _progress(label: str) -> Iterator[Callable[[int, int], None]]:
    """Report bytes done: a bar on a terminal, and a line now and then in a log."""
    console = Console(stderr=True)
    columns = (TextColumn(label, markup=False), BarColumn(), DownloadColumn())
    with Progress(
        *columns, TimeRemainingColumn(), console=console, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task(label, visible=False)
        next_line = 0.0

        def report(done: int, total: int) -> None:
            nonlocal next_line
            if total < 10_000_000:
                return
            bar.update(task, completed=done, total=total, visible=True)
            if bar.disable and (time.monotonic() > next_line or done == total):
                next_line = time.monotonic() + 10
                print(f"{label}: {done / 1e6:,.0f} of {total / 1e6:,.0f} MB", file=sys.stderr)

        yield report
