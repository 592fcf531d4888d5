"""Messages that another protocol's client sends."""

from typing import Any

from thinkact.errors import SetupError


def text_of(content: Any) -> str:
    """Only text is taken: any other part could name a file or a URL for the model to fetch."""
    parts = content if isinstance(content, list) else [{"type": "text", "text": content or ""}]
    for part in parts:
        if part.get("type") != "text" or not isinstance(part.get("text"), str):
            raise SetupError("This server takes only text, without images or files.")
    return "\n".join(part["text"] for part in parts)
