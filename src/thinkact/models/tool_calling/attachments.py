"""Images and files in a request. The model is told of each one that it cannot be sent."""

import math
import re
from collections.abc import Iterable
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage

from thinkact.attachments import Attachment, attached_blocks, content_of, is_attachment
from thinkact.models.info import ModelInfo
from thinkact.models.profiles import ModelProfile
from thinkact.models.tool_calling.control_tokens import escape_control_tokens
from thinkact.models.tool_calling.replies import PROMPTS
from thinkact.text import sendable

_IMAGES = ("image", "image_url", "input_image")
_SOURCES = ("base64", "url", "file_id")


def fit_attachments(
    messages: list[BaseMessage], model: ModelInfo, max_images: float = math.inf
) -> list[BaseMessage]:
    """Write text files out, and put a note in place of what the model cannot read.

    Where the number of images is limited, the latest are kept.
    """
    images_left = min(max_images, model.profile.max_images)

    def fit(block: Any) -> Any:
        nonlocal images_left
        if not is_attachment(block):
            return block
        is_image = block["type"] in _IMAGES
        if (text := _written_out(block, model)) is not None:
            return text_block(text)
        if _is_readable(block, model.profile) and (images_left or not is_image):
            images_left -= is_image
            return block
        model.warn_once("The model %s cannot be sent an image or a file, and is told so.")
        return text_block(PROMPTS["image_left_out" if is_image else "file_left_out"])

    fitted = list(messages)
    with_blocks = [n for n, message in enumerate(messages) if type(message.content) is not str]
    for position in reversed(with_blocks):
        message = messages[position]
        if message.type != "ai" and attached_blocks(message):
            blocks = [fit(block) for block in reversed(message.content)][::-1]
            content = blocks if any(map(is_attachment, blocks)) else text_of(blocks)
            fitted[position] = message.model_copy(update={"content": content})
    return fitted


def _is_readable(block: dict[str, Any], profile: ModelProfile) -> bool:
    if not (profile.takes_images if block["type"] in _IMAGES else profile.takes_files):
        return False
    source = next((key for key in _SOURCES if key in block), None)
    if source is None or profile.attachment_types is None:
        return True  # A block in a provider's own form goes as it is.
    pattern = profile.attachment_types.get(source)
    return bool(pattern and re.match(pattern, block.get("mime_type") or f"{block['type']}/"))


def _written_out(block: dict[str, Any], model: ModelInfo) -> str | None:
    """A file's name and text, since few servers take a text file, and not all a PDF."""
    file = Attachment.of(block)
    # A "document" is in the provider's own form.
    is_plain = file.is_text_file and block["type"] != "document"
    if file.text is None or (not is_plain and _is_readable(block, model.profile)):
        return None
    written = HumanMessage(sendable(file.as_text()))
    if model.profile.reads_control_tokens:
        return str(escape_control_tokens(written, model.chat_template).text)
    return str(written.text)


def with_attachments(text: str, message: BaseMessage) -> Any:
    """Content that is `text`, followed by the images and files of `message` if it has any."""
    return content_of(text, attached_blocks(message))


def text_block(text: str) -> dict[str, str]:
    return {"type": "text", "text": text}


def text_of(blocks: Iterable[Any]) -> str:
    texts = (block if isinstance(block, str) else block.get("text", str(block)) for block in blocks)
    return "\n".join(texts)
