"""Images and files in a message's content: making their blocks, and telling what a block holds."""

import re
from base64 import b64decode, b64encode
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage

from thinkact.metadata import INLINED_FILES
from thinkact.prompts import load_prompts
from thinkact.text import one_line

PDF = "application/pdf"
MAX_IMAGE_BYTES = 5_000_000
# By content, since providers refuse an image whose stated type is wrong.
_SIGNATURES = {
    "image/png": re.compile(rb"\x89PNG\r\n\x1a\n"),
    "image/jpeg": re.compile(rb"\xff\xd8\xff"),
    "image/gif": re.compile(rb"GIF8[79]a"),
    "image/webp": re.compile(rb"(?s)RIFF....WEBP"),
    PDF: re.compile(rb"%PDF-"),
}
# LangChain's standard types, and then the providers' own.
_BLOCK_TYPES = {
    *("image", "audio", "video", "file", "text-plain"),
    *("image_url", "input_image", "input_audio", "input_file", "document", "media"),
}
_DATA_URL = re.compile(r"data:([^;,]*)[^,]*,")
_MAX_NAME_CHARS = 200

Block = dict[str, Any]


@dataclass(frozen=True)
class Attachment:
    """What a block says of its image or file, without the bytes."""

    name: str
    """The block's kind, such as "image", if it gives no name."""
    media_type: str | None
    size: int | None
    """In bytes. None if the block only refers to the file."""
    text: str | None = field(repr=False)
    """That of a text file, or of a PDF if `attach` has extracted it."""
    is_text_file: bool

    @classmethod
    def of(cls, block: Block) -> "Attachment":
        """Read a block for which `is_attachment` holds, in LangChain's form or a provider's."""
        block = _standard_form(block)
        fields = {**_dict(block.get("metadata")), **_dict(block.get("extras")), **block}
        media_type, encoded = _encoded_content(fields)
        text = fields["text"] if isinstance(fields.get("text"), str) else None
        is_text_file = "text" in block or (media_type or "").startswith("text/")
        if encoded is None:
            size = None if text is None else len(text.encode(errors="replace"))
        else:
            size = len(encoded) * 3 // 4 - encoded[-2:].count("=")
            text = _decoded(encoded) if is_text_file and text is None else text
        name = fields.get("filename") or fields.get("title") or block["type"]
        name = one_line(str(name), _MAX_NAME_CHARS)
        return cls(name, media_type, size, text, is_text_file and text is not None)

    def __str__(self) -> str:
        size = None if self.size is None else _readable_size(self.size)
        details = ", ".join(filter(None, (self.media_type, size)))
        return f"{self.name} ({details})" if details else self.name

    def as_json(self) -> dict[str, Any]:
        return {"name": self.name, "media_type": self.media_type, "bytes": self.size}

    def as_text(self) -> str:
        """The file for a model that is given only text."""
        prompts = load_prompts("attachments")
        template = prompts["by_name"] if self.text is None else prompts["with_text"]
        return template.format(name=self.name, text=self.text)


def is_attachment(block: Any) -> bool:
    return isinstance(block, dict) and block.get("type") in _BLOCK_TYPES


def attached_blocks(message: BaseMessage) -> list[Any]:
    return [] if isinstance(message.content, str) else list(filter(is_attachment, message.content))


def attachments_in(message: BaseMessage) -> list[Attachment]:
    return list(map(Attachment.of, attached_blocks(message)))


def content_of(text: str, blocks: list[Any]) -> Any:
    """A message's content: `text`, and then the blocks of its attachments, if there are any."""
    return [{"type": "text", "text": text}, *blocks] if blocks else text


def inline_text_files(message: BaseMessage) -> BaseMessage:
    """A user's message with each text file as plain text, which every client can send."""
    content = message.content
    files = {
        str(index): block
        for index, block in enumerate(content if isinstance(content, list) else ())
        if isinstance(block, dict) and block.get("type") == "text-plain"
    }
    if not files or message.type != "human":
        return message
    blocks = [_inlined(b) if str(index) in files else b for index, b in enumerate(content)]
    inlined = message.model_copy(update={"content": blocks})
    INLINED_FILES.set(inlined, files)
    return inlined


def restore_text_files(message: BaseMessage) -> BaseMessage:
    """Undo `inline_text_files`, unless their text has been edited since, as by a redaction."""
    if not (files := INLINED_FILES.get(message)):
        return message
    blocks = {str(index): block for index, block in enumerate(message.content)}
    if any(blocks.get(index) != _inlined(file) for index, file in files.items()):
        return message
    restored = message.model_copy(update={"content": [*(blocks | files).values()]})
    INLINED_FILES.remove(restored)
    return restored


def _inlined(file: Any) -> Block:
    return {"type": "text", "text": Attachment.of(file).as_text()}


def binary_block(data: bytes) -> Block | None:
    """LangChain's standard block for an image or a PDF. None for other bytes."""
    for media_type, signature in _SIGNATURES.items():
        if signature.match(data):
            kind = "file" if media_type == PDF else "image"
            return {"type": kind, "base64": b64encode(data).decode(), "mime_type": media_type}
    return None


def _standard_form(block: Block) -> Block:
    try:
        [standard] = HumanMessage([block]).content_blocks
    except (KeyError, TypeError, ValueError, AttributeError):
        return block  # A malformed block must not keep its thread from being shown.
    return block if standard["type"] in ("non_standard", "text") else dict(standard)


def _encoded_content(fields: Block) -> tuple[str | None, str | None]:
    """The media type, and the base64 if the block holds the file itself."""
    stated = fields.get("mime_type")
    media_type = one_line(stated, _MAX_NAME_CHARS) if isinstance(stated, str) else None
    for key in ("base64", "data", "url", "image_url", "file_data"):
        if not isinstance(value := fields.get(key), str):
            continue
        if header := _DATA_URL.match(value):
            return one_line(header[1], _MAX_NAME_CHARS), value[header.end() :]
        if key in ("base64", "data"):
            return media_type, value
    return media_type, None


def _decoded(encoded: str) -> str | None:
    try:
        return b64decode(encoded).decode("utf-8-sig")
    except ValueError:
        return None


def _dict(value: Any) -> Block:
    return value if isinstance(value, dict) else {}


def _readable_size(size: int) -> str:
    if size < 1000:
        return f"{size} B"
    return f"{size / 1000:.0f} kB" if size < 10**6 else f"{size / 10**6:.1f} MB"
