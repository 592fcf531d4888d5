import io
import math
import random
from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime, timedelta
from decimal import Decimal
from xml.etree import ElementTree

import matplotlib
import pytest
from langchain_core.tools import ToolException
from matplotlib import font_manager
from PIL import Image

from thinkact.tools.charts.chart import make_chart
from thinkact.tools.charts.drawing import draw
from thinkact.tools.sql.headings import readable_names, row_order

# matplotlib only warns of a missing glyph, or of a layout that collapsed.
pytestmark = pytest.mark.filterwarnings("error")


def chart_of(kind, names, rows, order="stored"):
    return make_chart(kind, names.split(","), rows, order)


def points(chart):
    return {
        series.name: {
            x: None if math.isnan(y) else y for x, y in zip(series.x, series.y, strict=True)
        }
        for series in chart.series
    }


def texts_in(chart, sources=()):
    """The texts as drawn. Each stands in a comment before its outlines."""
    svg, _ = draw(chart, "svg", sources)
    parser = ElementTree.XMLParser(target=ElementTree.TreeBuilder(insert_comments=True))
    root = ElementTree.fromstring(svg, parser)
    return [node.text.strip() for node in root.iter(ElementTree.Comment)]


JAN, FEB = datetime(2024, 1, 1), datetime(2024, 2, 1)


@pytest.mark.parametrize(
    ("kind", "names", "rows", "expected"),
    [
        (
            "bar",
            "k,a,b",
            [("x", 1, None), ("y", 3, 4)],
            {"a": {"x": 1, "y": 3}, "b": {"x": None, "y": 4}},
        ),
        ("bar", "v,k", [(Decimal("1.5"), "x"), (2, None)], {"v": {"x": 1.5, "(blank)": 2}}),
        ("bar", "id,k,v", [(7, "x", 1), (9, "y", 2)], {"v": {"7 · x": 1, "9 · y": 2}}),
        ("bar", "k,v", [("01", "1.50"), ("02", "-2")], {"v": {"01": 1.5, "02": -2}}),
        (
            "bar",
            "k,s,v",
            [("x", "p", 1), ("x", "q", 2), ("y", "p", 3)],
            {"p": {"x": 1, "y": 3}, "q": {"x": 2}},
        ),
        ("bar", "k,Year,v", [("x", 2024, 1), ("y", 2024, 2)], {"2024": {"x": 1, "y": 2}}),
        (
            "line",
            "s,d,v",
            [("p", "2024-02", 1), ("p", "2024-01", 2), ("q", "2024-01", 3)],
            {"p": {JAN: 2, FEB: 1}, "q": {JAN: 3}},
        ),
        ("line", "Year,Month,v", [(2024, 2, 5), (2024, 1, 6)], {"v": {JAN: 6, FEB: 5}}),
        ("line", "Month,Year,v", [(2, 2024, 5), (1, 2024, 6)], {"v": {JAN: 6, FEB: 5}}),
        ("bar", "Год,Квартал,v", [(2024, 1, 5), (2024, 2, 6)], {"v": {"2024 Q1": 5, "2024 Q2": 6}}),
        (
            "line",
            "d,v",
            [(date(2024, 1, 1), math.inf), (date(2024, 2, 1), 1)],
            {"v": {JAN: None, FEB: 1}},
        ),
        (
            "scatter",
            "s,x,y",
            [("p", 1, 2), ("p", 3, 4), ("q", 5, 6)],
            {"p": {1: 2, 3: 4}, "q": {5: 6}},
        ),
    ],
)
def test_columns_become_labels_series_and_values(kind, names, rows, expected):
    assert points(chart_of(kind, names, rows)) == expected


@pytest.mark.parametrize(
    ("order", "labels", "expected"),
    [
        ("arbitrary", ["March", "January", "February"], ["January", "February", "March"]),
        ("arbitrary", ["Май", "Январь", "Март"], ["Январь", "Март", "Май"]),
        ("arbitrary", ["Q1 2024", "Q4 2023", "Q2 2024"], ["Q4 2023", "Q1 2024", "Q2 2024"]),
        ("arbitrary", [None, "10月", "2月"], ["2月", "10月", "(blank)"]),
        ("arbitrary", [1.5, -3, None, 1.25], ["-3", "1.25", "1.5", "(blank)"]),
        ("sorted", ["Apr 2024", "Dec 2023", "Jan 2024"], ["Dec 2023", "Jan 2024", "Apr 2024"]),
        ("sorted", ["March", "January", "May"], ["March", "January", "May"]),
        ("sorted", ["2024-03", "2024-01", "2024-02"], ["2024-03", "2024-01", "2024-02"]),
        ("stored", ["Oct", "Nov", "Dec", "Jan"], ["Oct", "Nov", "Dec", "Jan"]),
    ],
)
def test_bars_keep_the_querys_order_unless_it_is_an_accident(order, labels, expected):
    assert chart_of("bar", "k,v", [(label, 1) for label in labels], order).x == expected


@pytest.mark.parametrize(
    ("kind", "names", "rows", "message"),
    [
        ("bar", "v", [(1,)], "has one column"),
        ("bar", "k,v", [("x", "y")], "needs a column of numbers"),
        ("bar", "Year,v", [(2023, "5 EUR"), (2024, "7 EUR")], "'v' does not hold plain numbers"),
        ("bar", "Month,v", [(1, "1,234.50"), (2, "20.00")], "'v' does not hold plain numbers"),
        ("line", "Week,v", [(1, timedelta(hours=3))], "'v' does not hold plain numbers"),
        ("line", "k,v", [("x", None), ("y", None)], "every value is NULL"),
        ("bar", "k,v", [("x", 1), ("y", 2), ("x", 3)], "2 rows have the label 'x'.*GROUP BY"),
        ("line", "d,v", [("2024-01-05", 1), ("2024-01-05", 2)], "label '2024-01-05'"),
        ("pie", "k,v", [("x", 1), ("x", 2)], "2 rows have the label"),
        ("pie", "k,v", [("x", 1), ("y", -2)], "negative value, and 'y' has -2"),
        ("pie", "k,v", [("x", 0)], "every value is 0"),
        ("pie", "k,a,b", [("x", 1, 2)], "one column of numbers"),
        ("bar", "k,v", [(f"x{n}", n) for n in range(101)], "room for 100 bars.*gives 101"),
        ("line", "y,s,v", [(2020 + n % 2, f"s{n // 2}", n) for n in range(22)], "most 10 series"),
    ],
)
def test_a_chart_that_would_mislead_is_refused_with_the_fix(kind, names, rows, message):
    with pytest.raises(ToolException, match=message):
        chart_of(kind, names, rows)


def test_a_pies_smallest_slices_are_added_up_and_the_picture_says_so():
    chart = chart_of("pie", "k,v", [(f"x{n}", n) for n in range(1, 16)])
    assert sum(chart.series[0].y) == 120
    assert {"x15: 15", "4 others: 10", *chart.notes} <= set(texts_in(chart))
    assert chart.notes == ["The 4 smallest values are added up in one slice."]


def test_what_is_not_drawn_is_noted():
    chart = chart_of("scatter", "x,y", [(1, 2), (1, 2), (None, 3), (4, None)])
    assert chart.notes == [
        "Not drawn: 1 row with no x.",
        "Not drawn: 1 missing value.",
        "Hidden by another at the same place: 1 point.",
    ]


def test_years_are_whole_and_amounts_have_separators():
    chart = chart_of("line", "Year,Sales", [(2023, 1_000_000), (2024, 3_000_000)])
    texts = texts_in(chart, ["Sales, in thousands"])
    assert {"Sales by year", "Year", "Sales", "2,000,000", "Source: Sales, in thousands"} <= {
        *texts
    }
    assert [text for text in texts if text.startswith(("20", "2,02"))] == ["2023", "2024"]


def test_many_days_get_a_date_axis():
    rows = [(date(2024, 1, 1) + timedelta(days), days) for days in range(366)]
    assert {"2024-03", "2024-07"} <= set(texts_in(chart_of("line", "Day,v", rows)))


def test_text_stays_text_and_the_svg_stands_alone():
    labels = [r"$5 to $\frac", "_hidden", "--><script>x</script>", "a\x00\x1b\uffffb"]
    rows = [(x, series, 1) for x in labels for series in labels]
    chart = chart_of("bar", r"$\a$,$\b$,$\c$", rows)
    assert texts_in(chart).count("_hidden") == 2  # On the axis and in the legend.
    nodes = list(ElementTree.fromstring(draw(chart, "svg")[0]).iter())
    tags = {node.tag.partition("}")[2] for node in nodes}
    assert tags <= {"svg", "defs", "style", "g", "path", "use", "clipPath", "rect"}
    links = [value for node in nodes for key, value in node.items() if key.endswith("href")]
    assert links
    assert all(link.startswith("#") for link in links)


@pytest.fixture
def only_bundled_fonts(monkeypatch):
    """As on a machine with no fonts. Returns one that has Chinese, if this machine does."""
    manager = font_manager.fontManager
    chinese = next((font.fname for font in manager.ttflist if "Sans CJK" in font.name), None)
    bundled = [font for font in manager.ttflist if matplotlib.get_data_path() in font.fname]
    monkeypatch.setattr(manager, "ttflist", bundled)
    monkeypatch.setattr(font_manager, "findSystemFonts", list)
    return chinese


def test_a_missing_font_is_named_and_is_used_once_installed(
    only_bundled_fonts, monkeypatch, tmp_path
):
    assert draw(chart_of("bar", "Город,v", [("Москва", 1)]), "png")[1] == []
    [note] = draw(chart_of("bar", "k,v", [("Bird 🦩", 1)]), "png")[1]
    assert "no installed font has 🦩" in note
    chart = chart_of("bar", "城市,v", [("北京", 1), ("とうきょう", 2), ("서울", 3)])
    with pytest.raises(ToolException, match=r"no installed font has .*apt install fonts-noto"):
        draw(chart, "png")
    if not only_bundled_fonts:
        pytest.skip("no Noto Sans CJK font is installed")
    (broken := tmp_path / "broken.ttf").write_text("no font")
    monkeypatch.setattr(font_manager, "findSystemFonts", lambda: [str(broken), only_bundled_fonts])
    assert draw(chart, "png")[1] == []


def test_threads_draw_the_same_picture_whatever_the_programs_own_settings():
    chart = chart_of("bar", "k,v", [("x", 1), ("y", 2)])
    alone, settings = draw(chart, "png")[0], dict.copy(matplotlib.rcParams)
    assert Image.open(io.BytesIO(alone)).size == (1500, 840)
    own = {"text.usetex": True, "axes.facecolor": "black", "figure.facecolor": "black"}
    with matplotlib.rc_context(own), ThreadPoolExecutor(3) as pool:
        assert set(pool.map(lambda _: draw(chart, "png")[0], range(3))) == {alone}
    assert dict.copy(matplotlib.rcParams) == settings


CELLS = [
    lambda rng: rng.choice(["a", "b", "", "long label " * 30, "2024-13"]),
    lambda rng: f"label {rng.random()}",
    lambda rng: rng.randint(-3, 3),
    lambda rng: rng.randint(2020, 2024),
    lambda rng: rng.choice([0.0, 1e-12, 1e18, 1e308, math.nan, Decimal("NaN"), Decimal("2.50")]),
    lambda rng: rng.random(),
    lambda rng: rng.choice([date(2024, 1, 1), date(9999, 12, 31), date(1, 1, 1), date(1900, 1, 1)]),
    lambda rng: JAN + timedelta(seconds=rng.randrange(10 ** rng.randint(1, 9))),
    lambda rng: rng.choice([True, b"x", timedelta(1), [1]]),
]


def check_random_result(seed, is_drawn):
    rng = random.Random(seed)
    makers = [*rng.choices(CELLS, k=rng.randint(1, 3)), rng.choice(CELLS[2:6])]
    names = rng.choices(["Year", "Month", "v", ""], k=len(makers))
    rows = [
        [None if rng.random() < 0.1 else make(rng) for make in makers]
        for _ in range(rng.choice([1, 2, 5, 12]))
    ]
    kind, order = rng.choice(["bar", "line", "scatter", "pie"]), rng.choice(["sorted", "arbitrary"])
    try:
        chart = make_chart(kind, names, rows, order)
    except ToolException:
        return
    assert any(series.values for series in chart.series)
    assert all(set(series.x) <= set(chart.x) for series in chart.series)
    if is_drawn:
        assert chart.title.split()[0] in " ".join(texts_in(chart))


def test_any_result_is_drawn_or_refused():
    for seed in range(500):
        check_random_result(seed, is_drawn=seed < 5)


@pytest.mark.parametrize(
    ("dialect", "selected", "expected"),
    [
        ("duckdb", "strftime(Day, '%Y-%m'), round(sum(Amount), 2)", ["Month", "Total amount"]),
        ("sqlite", "strftime('%Y', InvoiceDate), count(*)", ["Year", "Count"]),
        ("postgres", "date_trunc('week', at), avg(unit_price)", ["Week", "Average unit price"]),
        ("sqlite", "t.BillingCountry, sum(Total) AS net_USD", ["Billing country", "Net USD"]),
        ("duckdb", 'sum("Выручка"), sum(Total), sum(a * b)', ["Выручка", "Total", "Total a × b"]),
        ("duckdb", "ln(price), count(DISTINCT city)", ["LN(price)", "City count"]),
    ],
)
def test_axes_are_named_in_words(dialect, selected, expected):
    assert readable_names(f"SELECT {selected} FROM t", dialect, ["?"] * len(expected)) == expected


def test_only_a_group_by_without_an_order_is_arbitrary():
    endings = {"": "stored", "GROUP BY 1": "arbitrary", "GROUP BY 1 ORDER BY 2": "sorted"}
    assert {end: row_order(f"SELECT a, b FROM t {end}", "duckdb") for end in endings} == endings
