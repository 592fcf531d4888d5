"""What one user of a server can do with the files of a thread."""

import hashlib
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

from langchain_core.messages import HumanMessage

from thinkact import flow
from thinkact.attachments import Attachment, content_of
from thinkact.errors import SetupError
from thinkact.graph import limits_of
from thinkact.journal.uploads import Kind, Upload, is_same_name
from thinkact.message_size import check_messages
from thinkact.models.info import ModelInfo
from thinkact.models.profiles import override_fields
from thinkact.runs.attaching import block_of
from thinkact.runs.errors import Conflict, NotFound
from thinkact.runs.uploads.agents import Recipe, block_for, forget_deleted_files, recipe_of
from thinkact.runs.uploads.limits import TooLarge, UnsupportedFile, check_room
from thinkact.runs.uploads.local_files import shared_data
from thinkact.runs.uploads.names import clean_name, numbered_name
from thinkact.runs.uploads.reading import kind_of_file, read_data, read_document, reading
from thinkact.runs.uploads.tool_names import is_offered
from thinkact.runs.user_threads import UserThreads
from thinkact.tools.extract import Unreadable, plain_text

_TOOL_FOR = {"data": "run_sql", "document": "search"}
_OPENING_CHARS = 300


class _NameTaken(Exception):
    """Another upload got the name of this file, or of one of its tables, while it was read."""


@dataclass
class UserFiles:
    threads: UserThreads
    thread: str

    @property
    def _name(self) -> str:
        return self.threads.prefix + self.thread

    def all(self) -> list[Upload]:
        return self.threads.journal.uploads.of(self._name)

    def get(self, name: str) -> Upload:
        if upload := _named(name, self.all()):
            return upload
        raise NotFound(f"The thread {self.thread!r} has no file {name!r}.")

    def add(self, given_name: str, data: bytes, options: Mapping[str, str]) -> Upload:
        """Read a file and store it, in place of one of the same name. Makes the thread if need be.

        `options` has any of `dates`, `decimal` and `encoding`, for a data file.
        """
        store, prefix = self.threads.journal.uploads, self.threads.prefix
        name, present = clean_name(given_name), self.all()
        kind, sha256 = self._accepted(name, data), hashlib.sha256(data).hexdigest()
        old = _named(name, present)
        if old and old.sha256 == sha256 and old.message is None:
            stated = old.reading.get("options", {})
            if kind != "data" or options.items() <= stated.items():
                return old  # Sent again, perhaps after a lost response.
        if old and old.waits_for_message and kind == "image":
            # Cameras and clipboards give every picture the same name.
            name, old = numbered_name(name, [upload.name for upload in present]), None
        if old and old.kind in _TOOL_FOR:
            self._check_not_running()
        check_room(name, len(data), present, store.bytes_under(prefix))  # Reading can take long.
        others = [upload for upload in present if upload is not old]
        report = self._read(kind, name, data, options, others)
        upload = Upload(name, kind, len(data), sha256, time.time(), report)

        def check(now_present: list[Upload], user_bytes: int) -> None:
            known = {file.content for file in present}
            if any(_clash(upload, file) for file in now_present if file.content not in known):
                raise _NameTaken
            check_room(name, len(data), now_present, user_bytes)

        try:
            store.add(self._name, upload, data, prefix, check)
        except _NameTaken:
            return self.add(given_name, data, options)
        forget_deleted_files(self.threads.agent)
        return upload

    def read_again(self, name: str, options: Mapping[str, str]) -> Upload:
        old = self.get(name)
        if old.kind != "data":
            raise SetupError(f"{old.name} is no data file, so there is only one way to read it.")
        stated = {key: value for key, value in old.reading["options"].items() if value}
        return self.add(old.name, self.threads.journal.uploads.read(old), {**stated, **options})

    def remove(self, name: str) -> None:
        upload = self.get(name)
        self._check_not_running()
        self.threads.journal.uploads.remove(self._name, upload.name)
        forget_deleted_files(self.threads.agent)

    def _check_not_running(self) -> None:
        if (state := self.threads.find(self.thread)) and state.result.status == "running":
            raise Conflict("The thread is running, and may be using that file. Wait, or stop it.")

    def _accepted(self, name: str, data: bytes) -> Kind:
        """How the agent gets this file. Raises if it cannot."""
        kind, recipe = kind_of_file(name, data), recipe_of(self.threads.agent)
        if recipe is None and kind == "data" and not _is_text(name, data):
            raise UnsupportedFile(
                "This server's agent has tools of its own, and can read a table only as text. "
                f"Save {name} as CSV."
            )
        if recipe is None:
            return kind if kind == "image" else "attachment"
        if kind == "image" and not _takes_images(recipe):
            raise UnsupportedFile("This server's model cannot see images. Describe it in words.")
        if (tool := _TOOL_FOR.get(kind)) and not is_offered(tool, recipe.tools, recipe.settings):
            raise UnsupportedFile(
                f"This server's agent may not use the tool {tool}, so it could not read the file."
            )
        return kind

    def _read(
        self, kind: Kind, name: str, data: bytes, options: Mapping[str, Any], others: list[Upload]
    ) -> dict[str, Any]:
        if kind == "document":
            return read_document(name, data)
        if kind == "data" and (recipe := recipe_of(self.threads.agent)):
            taken = [table for upload in others for table in _table_names(upload)]
            if shared := shared_data(recipe.tools):
                taken += [table.name for table in shared.source.tables]
            # The layouts are about the server's own files, whatever an upload is called.
            own = replace(recipe.settings.file_options, layouts=(), is_upload=True, **options)
            return read_data(name, data, own, taken)
        with reading(name):
            block = block_of(data, name)
        waiting = [block_for(self.threads.journal, f) for f in others if f.waits_for_message]
        try:
            message = HumanMessage(content_of("", [*waiting, block]))
            check_messages(message, limits_of(self.threads.agent))
        except SetupError:
            fix = "Send the files that wait first." if waiting else "Give a part of it."
            raise TooLarge(f"{name} does not fit in the next message. {fix}") from None
        attached = Attachment.of(block)
        report: dict[str, Any] = {"media_type": attached.media_type}
        if attached.text:  # Its first lines show a wrongly guessed encoding.
            report |= {"characters": len(attached.text), "opening": attached.text[:_OPENING_CHARS]}
        return report


def _named(name: str, uploads: Sequence[Upload]) -> Upload | None:
    return next((upload for upload in uploads if is_same_name(upload.name, name)), None)


def _is_text(name: str, data: bytes) -> bool:
    try:
        return bool(plain_text(data, name=name))
    except Unreadable:
        return False


def _table_names(upload: Upload) -> list[str]:
    return [table["name"] for table in upload.reading.get("tables", ())]


def _clash(one: Upload, other: Upload) -> bool:
    tables = product(_table_names(one), _table_names(other))
    return any(is_same_name(*pair) for pair in ((one.name, other.name), *tables))


def _takes_images(recipe: Recipe) -> bool:
    """The settings count too, since a server that leaves the runs to workers loads no model."""
    settings, model = recipe.settings, ModelInfo(recipe.model)
    stated = override_fields(settings.model_profile or {})
    if settings.has_embedded_model or not stated.get("takes_images", True):
        return False
    flow.run(model.ask_server())
    return model.profile.takes_images
