"""Reading a message's content from a request, in LangChain's, OpenAI's or AG-UI's form.

Each block is built anew from its bytes. No URL, path or file id is passed on, since the client
of some providers would fetch or read it on this machine.
"""

import re
from base64 import b64decode, b64encode
from typing import Any

from thinkact.attachments import PDF, Block, binary_block
from thinkact.errors import SetupError
from thinkact.text import one_line
from thinkact.tools.extract import Unreadable, plain_text

_KINDS = {
    **dict.fromkeys(("image", "image_url", "input_image"), "image"),
    **dict.fromkeys(("audio", "input_audio"), "audio"),
    **dict.fromkeys(("file", "input_file", "document", "text-plain"), "file"),
    "video": "video",
}
_NESTED = ("metadata", "extras", "source", "image_url", "input_audio", "file")
_DATA_URL = re.compile(r"data:([^;,]*)[^,]{0,200};base64,")
_MAX_NAME_CHARS = 200


def read_content(content: Any) -> str | list[Block]:
    """Text, or LangChain's standard blocks if there is an image or a file."""
    if not isinstance(content, list):
        return content or ""
    blocks = [_read_block(part) for part in content]
    if all(block["type"] == "text" for block in blocks):
        return "\n".join(block["text"] for block in blocks)
    return [block for block in blocks if block["type"] != "text" or block["text"]]


def _read_block(part: Block) -> Block:
    fields: Block = {}
    for nested in (part.get(key) for key in _NESTED):
        fields |= nested if isinstance(nested, dict) else {}
    fields = {key: value for key, value in (fields | part).items() if isinstance(value, str)}
    stated = fields.get("type", "")
    name = one_line(fields.get("filename") or fields.get("title", ""), _MAX_NAME_CHARS)
    if stated in ("text", "input_text") and "text" in fields:
        return {"type": "text", "text": fields["text"]}
    if stated == "text-plain" and "text" in fields:
        return _text_file(fields["text"], name)
    if stated not in _KINDS:
        raise SetupError(
            f"A block of the type {one_line(stated, 40)!r} cannot be read. Send "
            '{"type": "text", "text": ...}, or an image, audio, video or file.'
        )
    block = _file_block(_KINDS[stated], *_bytes_in(fields), name)
    return block | ({"extras": {"filename": name}} if name and "base64" in block else {})


def _bytes_in(fields: Block) -> tuple[bytes, str]:
    """A block's file, and the media type that it states."""
    media_type = fields.get("mime_type") or fields.get("media_type", "")
    media_type = media_type or (f"audio/{fields['format']}" if "format" in fields else "")
    for key in ("base64", "data", "file_data", "url", "image_url"):
        if header := _DATA_URL.match(encoded := fields.get(key, "")):
            media_type, encoded = header[1], encoded[header.end() :]
        elif not encoded or "url" in key:
            continue
        try:
            return b64decode("".join(encoded.split()), validate=True), media_type.lower()
        except ValueError:
            raise SetupError("An image or a file is not valid base64. Encode it again.") from None
    raise SetupError(
        "This server takes only text and the files themselves, and fetches nothing. Send an image "
        "or a file as base64 or as a data: URL, and not as a link, a path or an id."
    )


def _file_block(kind: str, data: bytes, media_type: str, name: str) -> Block:
    if known := binary_block(data):
        return known
    if kind == "image" or media_type.startswith("image/") or media_type == PDF:
        what = "PDF" if media_type == PDF else "PNG, JPEG, GIF or WebP image"
        raise SetupError(f"The content of {name or f'the {kind}'} is no {what}. Save it as one.")
    if media_type.startswith("text/"):
        try:
            return _text_file(plain_text(data, name=name), name)
        except Unreadable as reason:
            raise SetupError(f"Cannot read {name or 'the file'}: it {reason}") from None
    if not re.fullmatch(r"[\w.+-]{1,100}/[\w.+-]{1,100}", media_type := media_type.split(";")[0]):
        raise SetupError(f"The {kind} needs a mime_type, such as text/csv or audio/wav.")
    return {"type": kind, "base64": b64encode(data).decode(), "mime_type": media_type}


def _text_file(text: str, name: str) -> Block:
    return {"type": "text-plain", "text": text, "mime_type": "text/plain", "title": name or "file"}
