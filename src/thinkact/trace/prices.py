"""List prices, from the table that ships in genai-prices. Nothing is fetched."""

from collections.abc import Mapping
from typing import Any

from langchain_core.messages.ai import UsageMetadata


def token_counts(usage: UsageMetadata) -> dict[str, int]:
    details = usage.get("input_token_details", {})
    return {
        "input_tokens": usage["input_tokens"],
        "output_tokens": usage["output_tokens"],
        "cached_tokens": details.get("cache_read") or 0,
        "cache_write_tokens": details.get("cache_creation") or 0,
    }


def price(model: str, tokens: Mapping[str, Any]) -> float | None:
    """In US dollars. None for a model whose price is not known."""
    from genai_prices import Usage, calc_price

    try:
        usage = Usage(
            input_tokens=tokens.get("input_tokens", 0),
            output_tokens=tokens.get("output_tokens", 0),
            cache_read_tokens=tokens.get("cached_tokens") or None,
            cache_write_tokens=tokens.get("cache_write_tokens") or None,
        )
        return float(calc_price(usage, model.rpartition("/")[2]).total_price)
    except LookupError:
        return None
    except ValueError:
        # A server that leaves cached tokens out of its input count.
        uncached = {key: tokens.get(key, 0) for key in ("input_tokens", "output_tokens")}
        return price(model, uncached) if uncached != tokens else None
