"""Totals are left out for their arithmetic, records never, and any doubt is noted."""

import csv
import io
import random

import duckdb
import numpy as np
import pytest

from tests.tools.sql.generated_tables import as_csv, plain_table, report, word
from thinkact.tools.sql.files.convert import Conversion
from thinkact.tools.sql.files.sheet import CATALOG, Area, BadFile, FileOptions, Layout, Sheet
from thinkact.tools.sql.files.totals.clues import Clues
from thinkact.tools.sql.files.totals.subtotals import find_totals


@pytest.fixture(scope="module")
def database():
    with duckdb.connect(config={"threads": 1}) as connection:
        yield connection.execute(f"ATTACH ':memory:' AS {CATALOG}; USE {CATALOG}")


@pytest.fixture
def read(database, tmp_path):
    """Converts CSV text, in which " / " also ends a row. Returns the reading and the rows."""

    def convert(text, **settings):
        names, *rows = csv.reader(io.StringIO(text.replace(" / ", "\n")))
        sheet = Sheet(names, first_row=1, **{"area": Area(right=len(names)), **settings})
        sheet.store(rows, tmp_path)
        database.execute("DROP TABLE IF EXISTS t")
        table = Conversion(database, "t", sheet, FileOptions()).run()
        return table.reading, database.execute(table.select_all()).fetchall()

    return convert


def left_out(reading):
    return [row.row for row in reading.left_out]


def by_numbers_alone(text):
    """Search with no hint at all, and without the database, which is many times quicker."""
    _, *columns = zip(*csv.reader(io.StringIO(text)), strict=True)
    numbers = [cells[1:] for cells in columns if cells[0] not in ("comment", "day")] or [[]]
    values = np.array([[float(cell or "nan") for cell in cells] for cells in numbers]).T
    zeros = np.zeros(len(values), int)
    clues = Clues(np.arange(len(values)), values, zeros + 1, zeros, zeros * 1.0, zeros * np.nan)
    return find_totals(clues), values


def test_generated_reports_give_the_true_sum(read):
    for made in map(report, range(8)):
        reading, rows = read(made.text)
        assert reading.rows == len(rows) == made.records, made.style
        assert sum(row[1] for row in rows) == pytest.approx(made.amount), made.style


def test_arithmetic_alone_gives_the_true_sum_or_a_doubt():
    doubted = 0
    for made in map(report, range(100)):
        found, values = by_numbers_alone(made.text)
        amounts = np.delete(values[:, 0], [total.row for total in found.totals])
        doubted += bool(found.doubtful)
        assert found.doubtful or amounts.sum() == pytest.approx(made.amount), made.style
    assert doubted <= 2


def test_generated_plain_tables_lose_no_row(read):
    for text, count in map(plain_table, range(8)):
        assert read(text)[0].rows == count, text
    findings = [by_numbers_alone(plain_table(seed)[0])[0] for seed in range(200)]
    assert [seed for seed, found in enumerate(findings) if found.totals] == []
    assert sum(bool(found.doubtful) for found in findings) <= 4


TOTALS = {
    "no label": ("a,n / x,417 / y,86 / ,503 / z,52 / v,911 / ,963 / ,1466", [4, 7, 8]),
    "small counts": ("a,n / x,1 / y,2 / z,3 / Total,6 / v,2 / Total,2 / Grand total,8", [5, 7, 8]),
    "above, and the grand total below": (
        "a,n / Ost,503 / x,417 / y,86 / West,963 / z,52 / v,911 / Firma,1466",
        [2, 5, 8],
    ),
    "rounded": ("a,n,p / x,4170.3,48.7 / y,1860.1,21.8 / z,2520.4,29.4 / Kaikki,8550.9,100.0", [5]),
    "a word among the years": ("year,n / 2021,4170 / 2022,863 / 2023,529 / Kaikki,5562", [5]),
    "running": ("a,n / x,510 / y,723 / Subtotal,1233 / tax,246 / Total,1479", [4, 6]),
    "in the middle": ("a,n / Spain,417 / Sweden,86 / Total,1466 / UK,52 / USA,911", [4]),
    "in a block of their own": (
        "sex,town,n / Total,x,503 / Total,y,963 / f,x,417 / f,y,52 / m,x,86 / m,y,911",
        [2, 3],
    ),
}


@pytest.mark.parametrize("kind", TOTALS)
def test_totals_are_left_out(kind, read):
    text, numbers = TOTALS[kind]
    reading, rows = read(text)
    assert left_out(reading) == numbers
    assert reading.left_out_count == len(numbers)
    assert len(rows) == reading.rows == text.count(" / ") - len(numbers)
    assert reading.notes[0].startswith(f"left out {len(numbers)} total row")


def test_a_total_does_not_decide_a_type(read):
    _, rows = read(TOTALS["a word among the years"][0])
    assert rows == [(2021, 4170), (2022, 863), (2023, 529)]


@pytest.mark.parametrize(
    "text",
    [
        "a,n / Mint,40 / Colgate Total,25 / Pearl,18 / Total Care,7",
        "a,tax / p,11.39 / q,22.79 / r,15.19 / s,7.60 / t,18.99 / u,11.39 / v,7.60 / w,3.80",
        "a,n / x,100 / y,200 / z,300 / v,140 / w,90",
        "a,n / Total,5 / Total,7 / Total,3 / Total,9 / Total,4",
    ],
)
def test_records_are_kept_without_a_word(text, read):
    reading, _ = read(text)
    assert (reading.rows, reading.notes) == (text.count(" / "), [])


DOUBTS = {
    "one sum of two": ("a,n / x,121 / y,85 / z,206", "kept row 4 ('z 206')"),
    "a firm": ("a,n / Shell,50 / Total,7 / BP,30", "kept row 3 ('Total 7')"),
    "payments of invoices": (
        "day,n / 2024-01-03,417.25 / 2024-01-09,86.10 / 2024-01-20,503.35"
        " / 2024-02-02,52.70 / 2024-02-05,911.01 / 2024-02-21,963.71",
        "kept row 4 ('2024-01-20 503.35') and 1 more",
    ),
    "an income statement": (
        "a,n / Sales,5010 / Costs,-3127 / Gross,1883 / Rent,-410 / Pay,-275 / Net,1198",
        "kept row 4 ('Gross 1883') and 1 more",
    ),
    "a category": (
        "sex,town,n / Alle,x,503 / Alle,y,963 / f,x,417 / f,y,52 / m,x,86 / m,y,911",
        "the rows where sex is 'Alle' add up to all the others",
    ),
}


@pytest.mark.parametrize("kind", DOUBTS)
def test_a_doubtful_row_is_kept_and_noted(kind, read):
    text, start = DOUBTS[kind]
    reading, _ = read(text)
    assert reading.rows == text.count(" / ")
    assert [note[: len(start)] for note in reading.notes] == [start]


def test_a_named_total_that_does_not_add_up_is_left_out_and_noted(read):
    reading, _ = read("a,n / x,417 / y,86 / Total,503 / z,52 / v,- / Total,963 / Firma,1466")
    assert left_out(reading) == [4, 7, 8]
    assert "do not add up to the total in row 7 ('Total 963')" in reading.notes[1]


def test_an_unnamed_total_that_does_not_add_up_is_noted(read):
    reading, _ = read("a,n / x,4170 / y,861 / A,5031 / z,52 / v,911 / B,963 / p,7 / q,3 / C,340")
    assert left_out(reading) == [4, 7]
    assert "kept row 10 ('C 340')" in reading.notes[1]


def test_outline_levels_settle_what_small_counts_cannot(read):
    text = "a,n / A,5 / x,2 / y,3 / B,7 / z,6 / v,1"
    assert read(text)[0].rows == 6
    assert left_out(read(text, outline_levels={3: 1, 4: 1, 6: 1, 7: 1})[0]) == [2, 5]


@pytest.mark.parametrize(
    ("text", "first_row"),
    [
        ("a,n / Ost,503 / x,417 / y,86 / West,963 / z,52 / v,911", ("x", 417, "Ost")),
        ("g,a,n / 2023,,503 / ,x,417 / ,y,86 / 2024,,963 / ,z,52 / ,v,911", (2023, "x", 417)),
        ("a,n / Ost, / x,417 / y,86 / Total,503 / West, / z,5 / v,9 / Total,14", ("x", 417, "Ost")),
        ("g,a,n / O,x,417 / ,y,86 / O Total,,503 / W,z,52 / ,v,9 / W Total,,61", ("O", "x", 417)),
    ],
)
def test_a_group_keeps_its_name(text, first_row, read):
    _, rows = read(text)
    assert (len(rows), rows[0]) == (4, first_row)
    assert all(None not in row for row in rows)


def test_amounts_are_not_taken_for_names(read):
    _, rows = read("a,k,n / x,417,#REF! / y,86,2 / Total,503,9 / z,52,4 / v,911,6 / Total,963,10")
    assert rows[-1] == ("v", 911, 6, "6")


def test_the_user_overrules_by_the_numbers_of_the_rows(read):
    text = "a,n / x,417 / y,86 / Total,503 / junk,?! / Source: us,"
    numbers = {"row_numbers": lambda: [3, 4, 6, 7, 9]}
    reading, rows = read(text, layout=Layout("t", keep=(6,), leave_out=(5, 7)), **numbers)
    assert rows == [("x", 417), ("y", 86), ("Total", 503)]
    assert [(row.row, row.reason) for row in reading.left_out] == [
        (7, "named in leave_out"),
        (9, "a footnote"),
    ]
    assert read(text, layout=Layout("t", keep="all"))[0].rows == 5
    with pytest.raises(BadFile, match="leave_out names row 70, but the rows of data are 2 to 6"):
        read(text, layout=Layout("t", leave_out=(70,)))


@pytest.mark.parametrize("group_size", [4, 2500])
def test_a_table_longer_than_the_rows_that_are_searched_first(group_size, read):
    rng = random.Random(0)
    rows = [["a", "n"]]
    for _ in range(5000 // group_size):
        amounts = [rng.randint(1, 9999) for _ in range(group_size)]
        rows += [*([word(rng), amount] for amount in amounts), ["Kaikki", sum(amounts)]]
    reading, _ = read(as_csv(rows))
    assert (reading.rows, reading.left_out_count) == (5000, 5000 // group_size)
    assert len(reading.left_out) == min(reading.left_out_count, 100)


FILLED = {
    "regions": ("g,a,n / O,x,7 / ,y,3 / W,z,5 / ,v,9 / ,w,2", [("W", "w", 2)]),
    "two levels": (
        "y,g,a,n / 2023,O,x,7 / ,,y,3 / ,W,z,5 / 2024,O,p,9 / ,,q,2",
        [(2024, "O", "q", 2)],
    ),
    "after a serial number": (
        "no,y,q,n / 1,2023,I,7 / 2,,II,3 / 3,2024,I,5 / 4,,II,9",
        [(4, 2024, "II", 9)],
    ),
    "but not an amount": (
        "o,fee,a,n / A7,5,x,7 / ,,y,3 / B2,8,z,5 / ,,v,9",
        [("B2", None, "v", 9)],
    ),
}


@pytest.mark.parametrize("kind", FILLED)
def test_labels_are_filled_down(kind, read):
    text, last_rows = FILLED[kind]
    reading, rows = read(text)
    assert rows[-1:] == last_rows
    assert reading.notes[0].startswith("filled the blanks in ")


@pytest.mark.parametrize(
    "text",
    [
        "a,comment,n / x,late,7 / y,,3 / z,lost,5 / v,,9",
        "discount,a,n / 5,x,7 / ,y,3 / 10,z,5 / ,v,9",
        "title,a,n / Dr,x,7 / ,y,3 / Dr,z,5 / ,v,9",
        "flag,a,n / ,x,7 / new,y,3 / ,z,5 / ,v,9",
    ],
)
def test_a_sparse_column_is_left_as_it_is(text, read):
    reading, rows = read(text)
    assert None in rows[-1]
    assert reading.notes == []


def test_json_is_not_filled_down(read):
    assert read(FILLED["regions"][0], area=Area())[1][-1] == (None, "w", 2)
