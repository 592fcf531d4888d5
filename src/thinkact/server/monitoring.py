"""Health checks, Prometheus metrics and logs."""

import json
import logging
import os
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import Protocol

import prometheus_client as prometheus
from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import Counter, Gauge, Histogram, Metric, ProcessCollector
from prometheus_client.registry import Collector

from thinkact.context import current_context
from thinkact.errors import FormatChanged, JournalError
from thinkact.journal.saver import Journal
from thinkact.server.responses import Json
from thinkact.text import printable, without_secrets

_BUCKETS = (0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 900)
_registry = prometheus.CollectorRegistry()
_this_process = ProcessCollector(registry=_registry)
_ended = Counter("thinkact_runs", "Runs that ended or paused here.", ["status"], registry=_registry)
_seconds = Histogram("thinkact_run_seconds", "Their length.", buckets=_BUCKETS, registry=_registry)
_unfinished = Gauge("thinkact_unfinished_runs", "In the whole journal.", registry=_registry)
_active = Gauge("thinkact_active_runs", "Under way here.", registry=_registry)


class Monitored(Protocol):
    """A worker, or a supervisor, which answers for all of its workers."""

    journal: Journal
    is_draining: bool

    def count_active_runs(self) -> int: ...

    def why_not_ready(self) -> str | None: ...


@dataclass(eq=False)
class _SeveralProcesses(Collector):
    process_ids: Callable[[], dict[str, int | None]]

    def collect(self) -> Iterable[Metric]:
        merged: dict[str, Metric] = {}
        for name, pid in self.process_ids().items():
            for own in ProcessCollector(pid=partial(str, pid), registry=None).collect():
                metric = merged.setdefault(own.name, Metric(own.name, own.documentation, own.type))
                for sample in own.samples:
                    metric.add_sample(sample.name, {"process": name}, sample.value)
        return merged.values()


def measure_processes(process_ids: Callable[[], dict[str, int | None]]) -> None:
    """Give the `process_*` metrics for each of these, under its name."""
    _registry.unregister(_this_process)
    _registry.register(_SeveralProcesses(process_ids))


def count_run(status: str, seconds: float) -> None:
    _ended.labels(status).inc()
    _seconds.observe(seconds)


def monitoring_router(worker: Monitored) -> APIRouter:
    """These routes need no key, so they tell nothing of any thread."""
    router = APIRouter(tags=["operations"])
    _active.set_function(worker.count_active_runs)

    def check_journal() -> str:
        try:
            reason = worker.why_not_ready()
            _unfinished.set(worker.journal.requests.count_open())
        except FormatChanged:
            return "journal upgraded"
        except JournalError:
            return "no journal"
        return reason or "ready"

    @router.get("/healthz")
    async def health() -> Json:
        """The process is alive."""
        return Json({"status": "alive"})

    @router.get("/readyz", responses={503: {}})
    def readiness() -> Json:
        """It reaches the journal, knows its format, and is not shutting down."""
        found = "draining" if worker.is_draining else check_journal()
        return Json({"status": found}, 200 if found == "ready" else 503)

    @router.get("/metrics", response_class=PlainTextResponse)
    def metrics() -> Response:
        """In Prometheus's format."""
        check_journal()
        text = prometheus.generate_latest(_registry)
        return Response(text, media_type=prometheus.CONTENT_TYPE_LATEST)

    return router


class _LogFormatter(logging.Formatter):
    """Writes plain text on a terminal, and JSON Lines anywhere else."""

    def format(self, record: logging.LogRecord) -> str:
        request = current_context().queued_request
        message = without_secrets(super().format(record)).strip()
        if sys.stderr.isatty():
            return printable(f"[{request.thread}] {message}" if request else message)
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        line = {"time": time, "level": record.levelname.lower(), "message": message}
        if request:
            line |= {"thread": request.thread, "run": request.work.get("run", "")}
        return json.dumps(line)


def set_up_logs() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_LogFormatter())
    logging.basicConfig(handlers=[handler], force=True)
    logging.getLogger("thinkact").setLevel("DEBUG" if os.environ.get("THINKACT_DEBUG") else "INFO")
    # They report each lost connection at seconds. One line of ours says it.
    for name in ("procrastinate", "psycopg", "sqlalchemy.pool"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    # It logs the URL of each request, such as the webhook's, if an agent's module turns on INFO.
    logging.getLogger("httpx2").setLevel(logging.WARNING)
