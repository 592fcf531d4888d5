"""How a writer tells Postgres's listeners that a thread has changed."""

import hashlib

CHANNEL = "thinkact_threads"
NOTIFY = f"pg_notify('{CHANNEL}', CAST(? AS text))"
"""An expression to add to a statement. It takes a `thread_key`, and is sent on commit."""


def thread_key(thread: str) -> int:
    """The number that stands for a thread in its lock and in notifications."""
    digest = hashlib.sha256(thread.encode(errors="surrogatepass")).digest()
    return int.from_bytes(digest[:8]) >> 1
