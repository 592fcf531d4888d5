"""`Settings`. Flags override a thread's own, those THINKACT_* variables, those thinkact.toml.

The exception is a restriction: one that a variable or the file states binds an older thread too.
"""

import json
import re
import tomllib
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    BeforeValidator,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    ValidationError,
)
from pydantic_settings import BaseSettings, EnvSettingsSource, NoDecode, SettingsConfigDict

from thinkact.errors import SetupError
from thinkact.home import home
from thinkact.runs.restrictions import RESTRICTIONS, names_in, tightened
from thinkact.text import in_strings
from thinkact.tools.sql.files.sheet import FileOptions
from thinkact.tools.sql.overrules import parse_layouts
from thinkact.urls import MASK, masked_url, secrets_in

CONFIG_FILE = Path("thinkact.toml")
OTHER_VARIABLES = ("home", "models", "api_keys", "prefix_cache", "debug", "engine_log", "data_mb")
"""Read from the environment only, where they are used."""
_NOT_STORED = {"journal", "yes", "smtp_password", "contact"}
_URLS = ("base_url", "smtp", "searxng", "data")
"""The settings that can hold a secret, and are stored without it. All others are stored whole."""
_MASKED_PART = re.compile(rf"(?<=[=:/]){re.escape(MASK)}")
PATHS = ("data", "tools", "workdir", "outbox", "docs", "mcp")
# Giving one of these replaces the other, wherever that was set.
_EXCLUSIVE = {"smtp": "outbox", "outbox": "smtp", "yes": "auto", "auto": "yes"}
# A thread that is moved to one of these providers leaves its base URL behind.
_HAVE_OWN_ADDRESS = ("local", "anthropic", "ollama", "gigachat")


def _as_list(value: Any) -> Any:
    if isinstance(value, str):
        return json.loads(value) if value.startswith('["') else [value]
    return value


StringList = Annotated[list[str], NoDecode, BeforeValidator(_as_list)]


class SpecialistSettings(BaseModel, extra="forbid"):
    description: str
    tools: StringList = []
    prompt: str | None = None
    model: str | None = None


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="THINKACT_", env_ignore_empty=True)

    model: str = "local"
    base_url: str | None = None
    model_profile: str | None = None
    protocol: Literal["auto", "native", "json", "guided", "text"] = "auto"
    system: str | None = None

    pattern: str = "react"
    samples: PositiveInt | None = None
    fallback: Literal["to-cot", "from-cot"] | None = None
    check: str | None = None
    specialists: dict[str, SpecialistSettings] = {}

    data: StringList = []
    write_data: bool = False
    dates: Literal["day-first", "month-first"] | None = None
    decimal: Literal["point", "comma"] | None = None
    encoding: str | None = None
    files: list[dict[str, Any]] = []
    workdir: str | None = None
    smtp: str | None = None
    smtp_password: SecretStr | None = None
    outbox: str | None = None
    sender: str | None = None
    allow_recipient: StringList = []
    web: bool = False
    code: bool = False
    memory: bool = False
    searxng: str | None = None
    contact: str | None = None
    docs: str | None = None
    mcp: str | None = None
    trust_mcp: StringList = []
    tools: StringList = []
    only: StringList = []

    journal: str | None = None
    yes: bool = False
    auto: bool = False
    max_steps: PositiveInt = 25
    max_tokens: PositiveInt | None = None
    max_cost: PositiveFloat | None = None
    max_seconds: PositiveFloat | None = None
    context_tokens: PositiveInt | None = None
    reply_tokens: PositiveInt | None = None

    _is_only_inherited: bool = False

    @classmethod
    def settings_customise_sources(cls, *_: Any, **sources: Any) -> Any:
        return (sources["init_settings"],)  # `load` has merged the layers already.

    @classmethod
    def load(
        cls, flags: dict[str, Any], stored: dict[str, Any] | None = None, *, restricts: bool = True
    ) -> "Settings":
        """Merge all the sources. `stored` is what `for_thread` gave for an earlier run.

        Without `restricts`, the stored settings win over today's restrictions too.
        """
        flags = {name: value for name, value in flags.items() if value not in (None, [])}
        today = _read_config_file()
        _override(today, EnvSettingsSource(cls)())
        merged = dict(today)
        _override(merged, _restore_secrets(stored or {}, today))
        provider = flags.get("model", "").partition(":")[0]
        if "base_url" in (stored or {}) and provider in _HAVE_OWN_ADDRESS:
            merged.pop("base_url", None)
        _override(merged, flags)
        settings = cls._validated(merged)
        if not (stored and restricts):
            return settings
        stated = {name: today[name] for name in RESTRICTIONS & today.keys() - flags.keys()}
        restrictions = cls._validated(stated).model_dump(exclude_unset=True)
        changes = tightened(settings.model_dump(), restrictions)
        # A SearXNG server turns the web on by itself.
        if restrictions.get("web") is False and "searxng" not in today | flags:
            changes["searxng"] = None
        settings = settings.model_copy(update=changes)
        settings._is_only_inherited = "only" not in flags
        return settings

    @classmethod
    def _validated(cls, merged: dict[str, Any]) -> "Settings":
        parse_layouts(merged.get("files", []))  # Its errors say more than Pydantic's.
        try:
            settings = cls(**merged)
        except ValidationError as error:
            first = error.errors()[0]
            name, problem = ".".join(map(str, first["loc"])), first["msg"].lower()
            if first["type"] == "extra_forbidden":
                raise SetupError(f"{CONFIG_FILE} has an unknown setting, {name!r}.") from None
            raise SetupError(f"The setting {name} is wrong: {problem}.") from None
        if settings.yes and settings.auto:
            raise SetupError("--yes approves every write, and --auto only some. Give one.")
        return settings

    @property
    def journal_location(self) -> str:
        return self.journal or str(home() / "journal.db")

    @property
    def has_embedded_model(self) -> bool:
        return self.model.partition(":")[0] == "local" and not self.base_url

    @property
    def file_options(self) -> FileOptions:
        return FileOptions(self.dates, self.decimal, self.encoding, parse_layouts(self.files))

    @property
    def only_names(self) -> list[str]:
        return names_in(self.only)

    def check_only_names_exist(self, tools: list[str]) -> None:
        """Catch a misspelt name. Today's list may well name tools that an older thread lacks."""
        for name in () if self._is_only_inherited else self.only_names:
            if name not in tools:
                raise SetupError(f"--only names {name!r}, but the tools are: {', '.join(tools)}.")

    @property
    def smtp_password_text(self) -> str | None:
        return self.smtp_password.get_secret_value() if self.smtp_password else None

    def for_thread(self) -> dict[str, Any]:
        """The settings to store with a thread: absolute paths, and no secrets."""
        # `auto` also guards URLs, which a resume must not drop. Unset, it must not hide the file's.
        unset = {"auto"} - self.model_fields_set
        stored = self.model_dump(exclude=_NOT_STORED | unset)
        for name in PATHS:
            stored[name] = in_strings(stored[name], _absolute)
        for entry in stored["files"]:
            if Path(entry["file"]).name != entry["file"]:  # A bare name holds in any folder.
                entry["file"] = _absolute(entry["file"])
        if self.check and ".py:" in self.check:
            stored["check"] = _absolute(self.check)
        if self.model.startswith("local:") and Path(self.model[6:]).expanduser().exists():
            stored["model"] = f"local:{_absolute(self.model[6:])}"
        return stored | {name: in_strings(stored[name], masked_url) for name in _URLS}

    def check_no_secret_is_missing(self) -> None:
        for name in _URLS:
            urls = _as_strings(getattr(self, name))
            is_masked = any(MASK in secrets_in(url) for url in urls)
            if is_masked and not (name == "smtp" and self.smtp_password):
                flag = name.replace("_", "-")
                raise SetupError(f"Passwords are not stored with a thread. Give --{flag} again.")


def _override(merged: dict[str, Any], layer: dict[str, Any]) -> None:
    for name, other in _EXCLUSIVE.items():
        if layer.get(name):
            merged.pop(other, None)
    merged.update(layer)


def _read_config_file() -> dict[str, Any]:
    try:
        return tomllib.loads(CONFIG_FILE.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        return {}
    except (OSError, ValueError) as error:
        raise SetupError(
            f"Cannot read {CONFIG_FILE}: {error}. It must be TOML, in UTF-8."
        ) from None


def _restore_secrets(stored: dict[str, Any], today: dict[str, Any]) -> dict[str, Any]:
    """Put back each masked value that the environment or the file still has whole.

    It looks beyond the URLs, since the first release masked "key=..." in any setting.
    """

    def restore(name: str, masked: str) -> str:
        pattern = ".+".join(map(re.escape, _MASKED_PART.split(masked)))
        candidates = _as_strings(today.get(name))
        return next((text for text in candidates if re.fullmatch(pattern, text, re.S)), masked)

    known = (name for name in stored if name in Settings.model_fields)
    return {name: in_strings(stored[name], partial(restore, name)) for name in known}


def _as_strings(value: Any) -> list[str]:
    values = _as_list(value)
    return list(map(str, values)) if isinstance(values, list) else []


def _absolute(location: str) -> str:
    return location if "://" in location else str(Path(location).expanduser().absolute())
