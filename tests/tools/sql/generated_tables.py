"""Seeded reports with totals, and plain tables full of coincidences."""

import random
from dataclasses import dataclass
from datetime import date, timedelta

LABELS = ["Total {}", "{} Итого", "{}小计", "{} alles bijeen", "Subtotal", "{}", ""]


def word(rng):
    return "".join(rng.choice("bdgklmnprv") + rng.choice("aeiou") for _ in range(3)).title()


def as_csv(rows):
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


@dataclass
class Report:
    text: str
    records: int
    amount: float
    style: str


def report(seed):
    """Groups in one to three levels, with totals above or below, rounded as if published."""
    rng = random.Random(seed)
    depth, above, label = rng.choice([1, 1, 2, 3]), rng.random() < 0.4, rng.choice(LABELS)
    decimals, is_rounded, negatives = rng.choice([0, 1, 2]), rng.random() < 0.4, rng.random() < 0.3
    extras = rng.sample(["units", "price", "share", "year"], rng.randint(0, 3))
    amounts = []

    def row(name, records):
        amount, units = (sum(record[at] for record in records) for at in (0, 1))
        cells = {"units": units, "price": f"{amount / units:.2f}", "year": 2024}
        cells["share"] = f"{max(record[2] for record in records) / len(records):.1f}"
        return [name, f"{amount:.{decimals}f}", *(cells[extra] for extra in extras)]

    def group(level):
        if not level:
            amount = rng.lognormvariate(7, 1) * (-1 if negatives and rng.random() < 0.2 else 1)
            amount = amount if is_rounded else round(amount, decimals)
            records = [(amount, rng.randint(1, 60), rng.uniform(0, 100))]
            amounts.append(round(amount, decimals))
            return [row(word(rng), records)], records
        count = rng.randint(3, 5) if level > depth else rng.choice([1, 2, 2, 3, 3, 4])
        count += rng.choice([0, 0, 0, 3, 15]) if level == 1 else 0
        parts = [group(level - 1) for _ in range(count)]
        rows, records = ([item for part in parts for item in part[at]] for at in (0, 1))
        total = [row(label.format(word(rng)), records)]
        if level > depth:
            return rng.choice([rows, rows + total, total + rows if above else rows]), records
        return (total + rows if above else rows + total), records

    rows, _ = group(depth + 1)
    style = f"{depth=} {above=} {label=} {decimals=} {is_rounded=} {negatives=} {extras=}"
    return Report(as_csv([["name", "amount", *extras], *rows]), len(amounts), sum(amounts), style)


def plain_table(seed):
    """Returns the text of a table in which every row is a record, and the number of rows."""
    rng = random.Random(seed)
    count = rng.choice([3, 4, 5, 8, 12, 20, 50, 200])
    quantities = [rng.randint(1, 6) for _ in range(count)]
    payments = [rng.randint(-300, 500) for _ in range(count)]
    series = [1, rng.randint(1, 3)]
    while len(series) < count:
        series.append(series[-1] + series[-2] if len(series) % 40 > 1 else 1)
    prices = [round(rng.uniform(1, 99), 2) for _ in range(3)]
    columns = {
        "id": range(1, count + 1),
        "quantity": quantities,
        "net": [f"{quantity * 19.99:.2f}" for quantity in quantities],
        "tax": [f"{quantity * 19.99 * 0.19:.2f}" for quantity in quantities],
        "payment": payments,
        "balance": [sum(payments[: at + 1]) for at in range(count)],
        "fibonacci": series,
        "doubling": [2 ** (at % 30) for at in range(count)],
        "round": [rng.choice([50, 100, 150, 200, 250, 500]) for _ in range(count)],
        "zeros": [rng.choice([0, 0, 0, 1, 2]) for _ in range(count)],
        "same": [prices[0]] * count,
        "price": [rng.choice(prices) for _ in range(count)],
        "sparse": [rng.choice(["", "", 5, 10, 15]) for _ in range(count)],
        "skewed": [int(rng.lognormvariate(2, 1.5)) for _ in range(count)],
        "ranked": sorted((int(rng.paretovariate(1) * 50) for _ in range(count)), reverse=True),
        "year": [2020 + at // 4 for at in range(count)],
        "comment": [rng.choice(["", "late", "paid", "paid"]) for _ in range(count)],
        "day": [date(2024, 1, 1) + timedelta(at // 2) for at in range(count)],
    }
    names = rng.sample(list(columns), rng.randint(1, 5))
    labels = [word(rng) + (" Total" if rng.random() < 0.02 else "") for _ in range(count)]
    rows = zip(labels, *(columns[name] for name in names), strict=True)
    return as_csv([["name", *names], *rows]), count
