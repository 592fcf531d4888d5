"""Binding the tools and a request's options to a model, in the form that its server takes."""

from dataclasses import dataclass, replace
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import Runnable
from langchain_core.tools import BaseTool

from thinkact.compat import is_chat_openai
from thinkact.context import current_context
from thinkact.models.profiles import ModelProfile
from thinkact.models.tool_calling import gigachat, plain_schemas
from thinkact.models.tool_calling.identifiers import sendable_name
from thinkact.models.tool_calling.replies import ModelInput
from thinkact.models.tool_calling.schemas import ToolSchema, schema_of

_STRICT_OPTIONS = {"strict", "response_format"}


@dataclass
class _LastBinding:
    bound: Any = None
    made_of: tuple[Any, ...] = ()
    """Held, so that no other object gets one of their ids."""
    key: tuple[Any, ...] = ()


def with_tools(
    model: BaseChatModel, inputs: ModelInput, profile: ModelProfile
) -> Runnable[Any, Any]:
    """The bound model. A run binds again only when a tool or an option has changed."""
    prompt_info = current_context().prompt_info
    # A tool that the provider runs has no schema by which a change could be seen.
    if prompt_info is None or len(inputs.schemas) < len(inputs.tools):
        return _bind(model, inputs, profile)
    # `schema_of` gives the same object for as long as a tool is unchanged.
    made_of = (model, profile, *inputs.schemas.values())
    key = (list(map(id, made_of)), inputs.tool_choice, inputs.options)
    with prompt_info.cache.using(_LastBinding, _LastBinding) as last:
        if key != last.key:
            last.bound, last.made_of, last.key = _bind(model, inputs, profile), made_of, key
        bound: Runnable[Any, Any] = last.bound
        return bound


def can_force_call(profile: ModelProfile) -> bool:
    return profile.takes_forced_tool_choice or profile.tool_schemas == "gigachat"


def _bind(model: BaseChatModel, inputs: ModelInput, profile: ModelProfile) -> Runnable[Any, Any]:
    tools = _tools(inputs, profile, model)
    tool_choice, options = inputs.tool_choice, dict(inputs.options)
    if isinstance(tool_choice, str):
        tool_choice = sendable_name(tool_choice)
    if profile.tool_schemas == "gigachat":
        tools, tool_choice = gigachat.convert_tools(inputs)
    if inputs.must_call and not can_force_call(profile):
        tool_choice = None
    uses_responses_api = getattr(model, "use_responses_api", None)
    if profile.strict_response_format and "response_format" in options and not uses_responses_api:
        options.setdefault("strict", True)
    if tool_choice is not None and tools:
        options["tool_choice"] = tool_choice
    if profile.needs_responses_api:
        model = _through_responses_api(model)
    takes_tools = tools or "response_format" in options
    return model.bind_tools(tools, **options) if takes_tools else model.bind(**options)


def _through_responses_api(model: Any) -> Any:
    """The model through OpenAI's Responses API, if its client has that and may choose."""
    if getattr(model, "use_responses_api", False) is None:
        return model.model_copy(update={"use_responses_api": True})
    return model.responses_model() if hasattr(model, "responses_model") else model


def _tools(inputs: ModelInput, profile: ModelProfile, model: Any) -> list[Any]:
    """Each tool as it was given, unless the client or the server needs another form."""
    # ChatOpenAI would derive the same schemas at every step, unless it makes them strict.
    derives_same = is_chat_openai(model) and not inputs.options.keys() & _STRICT_OPTIONS
    tools = []
    for tool in inputs.tools:
        given = schema_of(tool)
        schema = given and _sendable_schema(given, profile)
        is_as_given = profile.tool_schemas == "as_given" and schema == given
        is_as_given = is_as_given and not (derives_same and _is_only_a_schema(tool))
        tools.append(schema.as_function() if schema and not is_as_given else tool)
    return tools


def _is_only_a_schema(tool: Any) -> bool:
    """Whether its schema is fixed, and it has no options for a provider beside that."""
    return isinstance(tool, BaseTool) and isinstance(tool.args_schema, type) and not tool.extras


def _sendable_schema(schema: ToolSchema, profile: ModelProfile) -> ToolSchema:
    if (name := sendable_name(schema.name)) != schema.name:
        schema = replace(schema, name=name)
    if not profile.takes_schema_bounds:
        schema = replace(schema, parameters=plain_schemas.without_bounds(schema.parameters))
    return plain_schemas.for_ollama(schema) if profile.tool_schemas == "ollama" else schema
