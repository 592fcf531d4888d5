"""The figures of one variant."""

import math
from collections.abc import Sequence
from statistics import NormalDist, fmean
from typing import Any

from thinkact.evals.running import Outcome
from thinkact.runs.settings import Settings

_Z = NormalDist().inv_cdf(0.975)


def interval(passed: int, total: int) -> tuple[float, float]:
    """Wilson's, at 95%. It holds for few cases and near 0 and 1, where the usual one does not."""
    middle = (passed + _Z**2 / 2) / (total + _Z**2)
    half = _Z * math.sqrt(passed * (total - passed) / total + _Z**2 / 4) / (total + _Z**2)
    return max(0, middle - half), min(1, middle + half)


def summary(settings: Settings, outcomes: Sequence[Outcome]) -> dict[str, Any]:
    passed = sum(not each.faults for each in outcomes)
    costs = [each.cost for each in outcomes if each.cost is not None]
    return {
        "pattern": settings.pattern,
        "protocol": settings.protocol,
        "model": settings.model,
        "passed": passed,
        "total": len(outcomes),
        "interval": [round(each, 4) for each in interval(passed, len(outcomes))],
        "score": round(fmean(each.score for each in outcomes), 4),
        "model_calls": sum(each.model_calls for each in outcomes),
        "tokens": sum(each.tokens for each in outcomes),
        "cost": sum(costs) if costs else None,
        "seconds": round(sum(each.seconds for each in outcomes), 1),
        "cases": [{**vars(each), "passed": not each.faults} for each in outcomes],
    }
