"""Sending spans over OTLP under the GenAI conventions, when the OTEL_* variables ask for it."""

import json
import logging
import os
from collections.abc import Sequence
from functools import cache
from importlib import import_module
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

from thinkact.attachments import attachments_in
from thinkact.errors import missing_extra
from thinkact.trace.spans import Span, tree

_OPERATIONS = {"run": "invoke_agent", "model": "chat", "tool": "execute_tool"}
_ATTRIBUTES = {
    "provider": "gen_ai.provider.name",
    "input_tokens": "gen_ai.usage.input_tokens",
    "output_tokens": "gen_ai.usage.output_tokens",
    "cached_tokens": "gen_ai.usage.cache_read.input_tokens",
    "cache_write_tokens": "gen_ai.usage.cache_creation.input_tokens",
    "call_id": "gen_ai.tool.call.id",
    **{name: f"thinkact.{name}" for name in ("cost", "retries", "stop_reason", "status")},
    **{name: f"thinkact.{name}" for name in ("reason", "decision", "message_id")},
}
_ROLES = {"human": "user", "ai": "assistant"}

log = logging.getLogger("thinkact")


def _setting(name: str) -> str:
    """The variable for traces alone, or else the one for every signal."""
    prefix = "OTEL_EXPORTER_OTLP_"
    return os.environ.get(f"{prefix}TRACES_{name}") or os.environ.get(prefix + name, "")


def is_enabled() -> bool:
    if os.environ.get("OTEL_SDK_DISABLED", "").lower() == "true":
        return False
    chosen = os.environ.get("OTEL_TRACES_EXPORTER", "")
    return "otlp" in chosen if chosen else bool(_setting("ENDPOINT"))


def captures_content() -> bool:
    setting = os.environ.get("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "")
    return setting.lower() in ("true", "span_only", "span_and_event")


def export(thread: str, spans: Sequence[Span]) -> None:
    if tracer := _tracer():
        for run in tree(spans):
            _send(tracer, run, thread, None)


@cache
def _tracer() -> Any:
    transport = "grpc" if _setting("PROTOCOL") == "grpc" else "http"
    try:
        from opentelemetry import trace
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor

        exporters = import_module(f"opentelemetry.exporter.otlp.proto.{transport}.trace_exporter")
    except ImportError:
        log.warning("%s", missing_extra("Sending spans over OTLP", "otel"))
        return None
    provider = trace.get_tracer_provider()
    if not isinstance(provider, TracerProvider):  # The application has set up none of its own.
        is_named = "service.name" in os.environ.get("OTEL_RESOURCE_ATTRIBUTES", "")
        is_named = is_named or "OTEL_SERVICE_NAME" in os.environ
        resource = Resource.create({} if is_named else {"service.name": "thinkact"})
        provider = TracerProvider(resource=resource)
        provider.add_span_processor(BatchSpanProcessor(exporters.OTLPSpanExporter()))
    return provider.get_tracer("thinkact")


def _send(tracer: Any, span: Span, thread: str, parent: Any) -> None:
    from opentelemetry import trace

    operation = _OPERATIONS.get(span.kind)
    subject = "" if span.kind in ("run", "step") else span.name
    sent = tracer.start_span(
        f"{operation or span.kind} {subject}".strip(),
        parent,
        trace.SpanKind.CLIENT if span.kind == "model" else trace.SpanKind.INTERNAL,
        _attributes(span, thread),
        start_time=int(span.started * 1e9),
    )
    if "error" in span.details:
        # An error's text can quote the content.
        sent.set_status(
            trace.StatusCode.ERROR, span.details["error"] if captures_content() else None
        )
    for child in span.children:
        _send(tracer, child, thread, trace.set_span_in_context(sent))
    sent.end(int(span.until * 1e9))


def _attributes(span: Span, thread: str) -> dict[str, Any]:
    details = span.details
    attributes = {name: details[key] for key, name in _ATTRIBUTES.items() if key in details}
    attributes["gen_ai.conversation.id"] = thread
    attributes["gen_ai.operation.name"] = _OPERATIONS.get(span.kind)
    if "error" in details:
        attributes["error.type"] = details.get("error_type", "_OTHER")
    if span.kind == "run":
        providers = (inner.details.get("provider") for _, inner in span.walk())
        attributes["gen_ai.provider.name"] = next(filter(None, providers), None)
    elif span.kind == "model":
        attributes["gen_ai.request.model"] = span.name
        if "finish_reason" in details:
            attributes["gen_ai.response.finish_reasons"] = [details["finish_reason"]]
    elif span.kind in ("tool", "wait"):
        attributes["gen_ai.tool.name"] = span.name
    if span.prompt:
        attributes["gen_ai.input.messages"] = _json(list(map(_message, span.prompt.messages)))
    for key, value in span.content.items():
        if key == "reply":
            ending = {"finish_reason": details.get("finish_reason", "stop")}
            attributes["gen_ai.output.messages"] = _json([{**_message(value), **ending}])
        else:
            attributes[f"gen_ai.tool.call.{key}"] = (
                value if isinstance(value, str) else _json(value)
            )
    return {name: value for name, value in attributes.items() if value not in (None, "")}


def _message(message: BaseMessage) -> dict[str, Any]:
    parts: list[dict[str, Any]] = []
    if isinstance(message, ToolMessage):
        response = {"id": message.tool_call_id, "response": message.text}
        parts = [{"type": "tool_call_response", **response}]
    elif message.text:
        parts = [{"type": "text", "content": message.text}]
    parts += ({"type": "attachment", **file.as_json()} for file in attachments_in(message))
    for call in message.tool_calls if isinstance(message, AIMessage) else ():
        fields = {"id": call["id"], "name": call["name"], "arguments": call["args"]}
        parts.append({"type": "tool_call", **fields})
    return {"role": _ROLES.get(message.type, message.type), "parts": parts}


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)
