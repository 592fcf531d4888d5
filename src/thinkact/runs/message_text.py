"""An accepted message as text, before it is in its thread."""

from typing import Any

from thinkact.attachments import Attachment


def text_in(message: dict[str, Any]) -> str:
    """The text of a request's message, with each image or file by its name."""
    if isinstance(content := message["content"], str):
        return content
    return "\n".join(
        block["text"] if block["type"] == "text" else f"[{Attachment.of(block).name}]"
        for block in content
    )
