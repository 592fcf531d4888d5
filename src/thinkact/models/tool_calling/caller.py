"""One request to a model: streamed or not, retried when the provider stumbles, and counted."""

import logging
import math
import random
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, cast

from langchain_core.exceptions import IncompleteStreamError
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.messages.ai import UsageMetadata, add_usage
from langchain_core.runnables import Runnable
from pydantic import ValidationError

from thinkact import flow
from thinkact.compat import without_ambient_callbacks
from thinkact.context import RunContext
from thinkact.errors import Cancelled
from thinkact.flow import Flow, Source
from thinkact.lazy import is_instance
from thinkact.metadata import THOUGHT
from thinkact.models.failures import ModelFailure, as_model_failure
from thinkact.models.info import ModelInfo
from thinkact.models.profiles import FINISH_REASON_BY_ERROR, ModelProfile
from thinkact.models.provider_errors import with_class_of
from thinkact.models.tokens import Charge, Meter, billed, message_tokens, prompt_tokens
from thinkact.models.tool_calling import sending
from thinkact.models.tool_calling.attachments import fit_attachments
from thinkact.models.tool_calling.history import fit_history, fit_options
from thinkact.models.tool_calling.replies import (
    Visible,
    check_finish_reason,
    finish_reason,
    lacks_opening_tag,
    thought_of,
    unreadable_call,
    with_opening_tag,
)
from thinkact.text import one_line
from thinkact.trace.prices import token_counts
from thinkact.trace.spans import Prompt, Span

if TYPE_CHECKING:
    from thinkact.models.local.engine import EmbeddedModel

_MAX_RETRIES = {"unavailable": 5, "unreachable": 2}
_FIRST_DELAY = 0.5
_MAX_DELAY = 120
_MIN_SHARE_READ = 0.7

log = logging.getLogger("thinkact")


@dataclass
class ModelCaller:
    model: BaseChatModel
    info: ModelInfo
    meter: Meter
    context: RunContext
    emit: Callable[[AIMessageChunk], Flow[None]] | None = None
    """Where to send the reply as it comes, if anyone is watching."""
    may_retry: bool = True
    usage: UsageMetadata | None = None
    shown: Visible = field(default_factory=Visible)
    _may_stream: bool = True
    _max_images: float = math.inf

    def works_around(self, failure: ModelFailure, used: ModelProfile) -> bool:
        """Change the next request as the server's error asks. False if there is nothing to try."""
        if failure.has_bad_image and self._max_images:
            # It does not say which, so the latest is tried alone. Other threads keep theirs.
            self._max_images = 0 if self._max_images == 1 else 1
            return True
        if self.info.profile == used:  # Or else a parallel run has changed it already.
            self.info.learn(*failure.workarounds)
        if self.info.profile != used:
            log.info("Asking in another form. %s", failure)
        return self.info.profile != used

    def stop_streaming(self) -> None:
        """Have the next tries come whole, in case the fault is in how the server streams."""
        self._may_stream = not self.info.profile.retries_unstreamed

    def ask(
        self,
        messages: list[BaseMessage],
        visible: Callable[[str], Visible],
        bound: Runnable[Any, Any] | None = None,
        **options: Any,
    ) -> Flow[AIMessage]:
        """Send one request and trace it.

        `visible` picks what may be shown from the text so far. `bound` is the model with its tools.
        """
        messages = fit_attachments(messages, self.info, self._max_images)
        messages = fit_history(messages, self.info.profile)
        span = Span("model", self.info.name, details={"provider": self.info.provider})
        span.prompt = Prompt(messages, {**getattr(bound, "kwargs", {}), **options})
        if self.context.model_spans is not None:
            self.context.model_spans.append(span)
        charged = len(self.meter.charges)
        try:
            prompt_info = self.context.prompt_info
            if self.info.profile.is_embedded and prompt_info and prompt_info.has_own_system_prompt:
                self._check_cancelled()
                engine = cast("EmbeddedModel", self.model)
                yield from engine.load_prefix(messages, span.prompt.options)
            options = fit_options(self.model, messages, self.info.profile) | options
            send = partial(self._request, bound or self.model, messages, visible, options)
            reply = yield from self._with_retries(send, messages, span)
            self._record_usage(messages, reply)
            span.prompt.reply, span.content = _raw_text(reply), {"reply": reply}
            span.end(finish_reason=finish_reason(reply))
            check_finish_reason(reply)
            if self.info.profile.reads_control_tokens and lacks_opening_tag(reply.text):
                self.info.learn({"starts_in_thought": True})
            return reply
        except BaseException as error:
            span.fail(error, self.info.masked(str(error)))
            raise
        finally:
            for charge in self.meter.charges[charged:]:
                span.end(**token_counts(charge.usage), is_free=charge.is_free)

    def _with_retries(
        self, send: Callable[[], Flow[AIMessage]], messages: list[BaseMessage], span: Span
    ) -> Flow[AIMessage]:
        attempt = 0
        while True:
            self._check_cancelled()
            try:
                with without_ambient_callbacks():
                    return (yield from send())
            except Exception as error:
                self._check_cancelled()
                for error_class, reason in FINISH_REASON_BY_ERROR.items():
                    if is_instance(error, error_class):
                        return AIMessage("", response_metadata={"finish_reason": reason})
                if isinstance(error, IncompleteStreamError):
                    self.stop_streaming()
                failure = as_model_failure(error, self.info)
                if _is_bad_call(error, failure):
                    self._record_usage(messages, AIMessage(""))
                    raise unreadable_call(str(failure or "its arguments are no object")) from None
                if failure is None:
                    raise
                yield from self._back_off(failure, attempt, error)
                attempt += 1
                span.details["retries"] = attempt
                span.details.setdefault("retried_after", []).append(one_line(str(failure), 200))

    def _request(
        self,
        model: Runnable[Any, Any],
        messages: list[BaseMessage],
        visible: Callable[[str], Visible],
        options: dict[str, Any],
    ) -> Flow[AIMessage]:
        self.shown, profile = Visible(), self.info.profile
        # With streaming=True, invoke() would close cut-off arguments and hide that it did.
        always_streams = getattr(self.model, "streaming", None) is True
        is_streamed = always_streams or (self.emit and self._may_stream)
        # The engine serves one request at a time, and only a stream can be dropped on a cancel.
        if not is_streamed and not profile.is_embedded:
            whole = yield from sending.invoke(model, messages, options)
            # Ollama's client streams here too, and returns as much as it got.
            if profile.invoke_streams and not finish_reason(whole):
                raise IncompleteStreamError
            return whole
        source = sending.stream(model, messages, options)
        chunks, text, is_in_thought = [], "", profile.starts_in_thought
        try:
            while (chunk := (yield from source.next())) is not Source.END:
                self._check_cancelled()
                chunks.append(chunk)
                text += chunk.text
                thought = thought_of(chunk)
                is_in_thought = is_in_thought and not thought  # Then its server splits it off.
                now = visible(with_opening_tag(text) if is_in_thought else text)
                yield from self._emit_new_text(now, thought)
        finally:
            yield from source.close()
        reply = cast(AIMessage, chunks[0] + chunks[1:] if len(chunks) > 1 else chunks[0])
        if profile.stream_ends_with_reason and not finish_reason(reply):
            raise IncompleteStreamError
        if profile.stream_usage_is_total:
            counts = (chunk.usage_metadata for chunk in reversed(chunks))
            reply.usage_metadata = next(filter(None, counts), None)
        return reply

    def _emit_new_text(self, now: Visible, separate_thought: str) -> Flow[None]:
        if now.thought and self.shown.answer and not self.shown.thought:
            self.shown = Visible(now.thought)  # A closing tag says that this was a thought.
        thought, answer = (
            new.removeprefix(old) if new.startswith(old) else ""
            for new, old in zip(now, self.shown, strict=True)
        )
        self.shown = Visible(self.shown.thought + thought, self.shown.answer + answer)
        thought += separate_thought
        if self.context.streams_as_thought:
            thought, answer = thought + answer, ""
        if self.emit and (thought or answer):
            extras = {THOUGHT.name: thought} if thought else {}
            yield from self.emit(AIMessageChunk(content=answer, additional_kwargs=extras))

    def _back_off(self, failure: ModelFailure, attempt: int, error: Exception) -> Flow[None]:
        delay = max(failure.retry_after or 0, _FIRST_DELAY * 2**attempt * random.uniform(0.75, 1))
        failure = with_class_of(error, failure)
        may_retry = attempt < self._retries_for(failure) and delay <= _MAX_DELAY
        if not may_retry or time.monotonic() + delay > self.meter.deadline:
            # The SDK's own error may quote the key, and a traceback would carry it to a log.
            trace = "".join(traceback.format_exception(error))
            raise failure from (error if self.info.masked(trace) == trace else None)
        level = logging.WARNING if failure.cause == "unavailable" else logging.INFO
        log.log(level, "The model %s gave no reply; trying again in %.1f s.", self.info, delay)
        yield from flow.sleep(delay)

    def _retries_for(self, failure: ModelFailure) -> int:
        is_retried_by_middleware = self.context.is_retried_by_middleware
        if not self.may_retry or (is_retried_by_middleware and is_retried_by_middleware(failure)):
            return 0
        return _MAX_RETRIES.get(failure.cause, 0)

    def _record_usage(self, messages: list[BaseMessage], reply: AIMessage) -> None:
        if reply.usage_metadata:
            usage = billed(reply.usage_metadata)
            self.usage = add_usage(self.usage, usage)
            # Some servers leave the tokens that they had cached out of their count.
            read = usage["input_tokens"] + usage.get("input_token_details", {}).get("cache_read", 0)
            expected = self.context.prompt_info.tokens if self.context.prompt_info else math.inf
            if read < expected * _MIN_SHARE_READ and _has_cut_prompt(messages, read):
                self.info.warn_once(
                    "The model %s read %d tokens of about %d: its server cut the prompt. Raise "
                    "the server's context size, or lower context_tokens.",
                    usage["input_tokens"],
                    prompt_tokens(messages),
                )
        else:
            read, written = prompt_tokens(messages), message_tokens(reply)
            usage = UsageMetadata(
                input_tokens=read, output_tokens=written, total_tokens=read + written
            )
        self.meter.charges.append(Charge(self.info.name, usage, self.info.profile.is_free))

    def _check_cancelled(self) -> None:
        if self.meter.cancelled.done():
            raise Cancelled("The run was cancelled.")


def _raw_text(reply: AIMessage) -> str:
    broken = (f"{call['name']}({call['args']})" for call in reply.invalid_tool_calls)
    return "\n".join(filter(None, (str(reply.text), *broken)))


def _has_cut_prompt(messages: list[BaseMessage], read: int) -> bool:
    """Whether the server read fewer tokens than any tokenizer makes of this text."""
    estimate = prompt_tokens(messages)
    if estimate < 1000 or not 0 < read < estimate * _MIN_SHARE_READ:
        return False
    words = [word for message in messages for word in message.text.split()]
    # A ruled line is long and cheap. Chinese has no spaces, and is not.
    letters = sum(min(len(word), 40) if word.isascii() else len(word) for word in words)
    return read < max(len(words) * 0.95, letters / 7)


def _is_bad_call(error: Exception, failure: ModelFailure | None) -> bool:
    # A client cannot even build its message when the arguments are not an object.
    if isinstance(error, ValidationError):
        places = {place for problem in error.errors() for place in problem["loc"]}
        return bool(places & {"tool_calls", "function_call"})
    return failure is not None and failure.cause == "bad_call"
