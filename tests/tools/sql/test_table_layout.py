"""Where a table lies in its file: titles, headers, neighbours, and the user's own word on it."""

import csv
import io
import struct
import zipfile
from datetime import date
from typing import NamedTuple

import duckdb
import pytest
import xlsxwriter

from tests.tools.sql.oversized import xlsx
from thinkact import SetupError
from thinkact.tools.sql.catalog import Reading
from thinkact.tools.sql.files.excel import read_workbook
from thinkact.tools.sql.files.grid import Grid, tables_in
from thinkact.tools.sql.files.load import load_file
from thinkact.tools.sql.files.sheet import CATALOG, FileOptions, Layout


class Table(NamedTuple):
    names: list
    rows: list
    reading: Reading


@pytest.fixture
def load(tmp_path):
    """Load in this process, which is quicker than a worker. Text is saved under `name` first."""

    def load(source, *layouts, name="t.csv", **options):
        if isinstance(source, str):
            (tmp_path / name).write_text(source, encoding="utf-8")
            source = tmp_path / name
        with duckdb.connect() as database:
            database.execute(f"ATTACH ':memory:' AS {CATALOG}; USE {CATALOG}")
            options = FileOptions(layouts=layouts, **options)
            tables, _ = load_file(database, source, options, tmp_path, str)
            return {
                table.name: Table(
                    [column.name for column in table.columns],
                    database.execute(table.select_all()).fetchall(),
                    table.reading,
                )
                for table in tables
            }

    return load


def cells(text):
    rows = list(csv.reader(io.StringIO(text)))
    width = max(map(len, rows))
    return [row + [""] * (width - len(row)) for row in rows]


@pytest.fixture
def found(tmp_path):
    """The tables on a sheet, before their cells are typed."""
    return lambda text: tables_in(Grid(cells(text)), [], tmp_path)


def workbook(path, merges=(), hidden=(), **sheets):
    with xlsxwriter.Workbook(path, {"strings_to_numbers": True}) as book:
        for name, text in sheets.items():
            sheet = book.add_worksheet(name)
            for merge in merges:
                sheet.merge_range(merge, "")
            for number, row in enumerate(cells(text)):
                sheet.write_row(number, 0, row)
            if name in hidden:
                sheet.hide()
    return path


FRUIT = "fruit,kg\napple,1\npear,2\nplum,4\n"
VANS = "van,litres\nV1,50\nV2,60\n"


def test_a_clean_file_has_no_notes(load, tmp_path):
    duckdb.sql("SELECT 1 AS n").write_parquet(str(tmp_path / "t.parquet"))
    assert load(tmp_path / "t.parquet")["t"].reading == Reading("t.parquet", rows=1)
    assert load('[{"n": 1}]', name="t.json")["t"].reading == Reading("t.json", rows=1)
    assert load(FRUIT)["t"].reading == Reading("t.csv", header_rows=[1], range="A1:B4", rows=3)


def test_the_reading_places_the_table_and_names_what_was_skipped(load, tmp_path):
    text = "\n,Harvest\n,in tonnes\n\n,fruit,kg\n,apple,1\n,pear,2\n"
    path = workbook(tmp_path / "t.xlsx", hidden=["Old"], A=text, B=VANS, Old=VANS)
    first, second = (table.reading for table in load(path).values())
    assert (first.sheet, first.title) == ("A", "Harvest; in tonnes")
    assert (first.header_rows, first.range) == ([5], "B5:C7")
    assert first.notes == second.notes == ["skipped 1 hidden sheet: 'Old'"]
    assert "t_Old" in load(path, Layout("t.xlsx", sheet="old"))


def test_rows_are_numbered_as_a_spreadsheet_shows_them(load):
    text = 'Harvest\n\nfruit,kg\n"red\napple",1\n\npear,2\nplum,4\n\nTotal,7\n'
    assert [row.row for row in load(text)["t"].reading.left_out] == [9]


@pytest.mark.parametrize("by", ["group", "indent"])
def test_outline_levels(by, tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        book.add_worksheet("Flat").write_row(0, 0, ["a", "b"])
        sheet = book.add_worksheet("Tree")
        for row, level in enumerate([0, 0, 1, 2, 0]):
            sheet.write(row, 0, "item", book.add_format({"indent": level * (by == "indent")}))
            sheet.write(row, 1, 5, book.add_format({"indent": 3, "align": "right"}))
            sheet.set_row(row, options={"level": level * (by == "group")})
    grids = read_workbook(tmp_path / "t.xlsx", FileOptions(), tmp_path, bool).grids
    assert [grid.outline_levels for grid in grids.values()] == [{}, {3: 1, 4: 2}]


@pytest.mark.parametrize(
    ("header", "names"),
    [
        (
            "land,Out,,,,In,\n,2022,,2023,,2023,\n,t,€,t,€,t,€",
            "land|Out 2022 t|Out 2022 €|Out 2023 t|Out 2023 €|In 2023 t|In 2023 €",
        ),
        (
            ",Out,,,,In,\n,A,,B,,A,\nland,t,€,t,€,t,€",
            "land|Out A t|Out A €|Out B t|Out B €|In A t|In A €",
        ),
        (
            "Trade\nland,Out,,,,In,all\n,sea,,,air,,\n,near,,far,,,\n,t,€,,,,",
            "land|Out sea near t|Out sea near €|Out sea far|Out air|In|all",
        ),
        ("land,a,b,c,d,Out,\n,,,,,2022,2023", "land|a|b|c|d|Out 2022|Out 2023"),
        (",Out,,,In,,\nland,a,b,c,d,e,f", "land|Out a|Out b|Out c|In d|In e|In f"),
        ("land,Out,,,In,,\n,a,b,c,a,b,c\n,t,t,t,t,t,t", "land|Out a|Out b|Out c|In a|In b|In c"),
        ("land,a,b,c,d,e,f\n1,2,3,4,5,6,7", "land|a|b|c|d|e|f"),
        ("land,Day,,,,,\n,1,2,3,4,5,6", "land|Day 1|Day 2|Day 3|Day 4|Day 5|Day 6"),
        ("land,1,2,3,4,5,6", "land|1|2|3|4|5|6"),
        ("land,Out,,,In,,\n\n,a,b,c,a,b,c", "land|Out a|Out b|Out c|In a|In b|In c"),
        (",Out,,,In,,\n\nland,a,b,c,a,b,c", "land|Out a|Out b|Out c|In a|In b|In c"),
        ("land,a,b,c,d,e,f\ncity,a,b,c,d,e,f", "land city|a|b|c|d|e|f"),
        (",,,,,,in tonnes\n,a,b,c,d,e,f", "column1|a|b|c|d|e|f"),
        (",,,Trade,,,\nland,a,b,c,d,e,f", "land|a|b|c|d|e|f"),
        ("Year:,2024\nland,a,b,c,d,e,f", "land|a|b|c|d|e|f"),
    ],
)
def test_headers_of_several_rows(header, names, found):
    text = header + "".join(f"\nL{n},{n}1,12,13,14,15,16" for n in range(4))
    [sheet] = found(text)
    assert "|".join(sheet.names) == names
    assert sheet.first_row == header.count("\n") + 1


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("who,address,\n,city,street\nAl,Oslo,Elm\nBo,Rome,Oak", "who|address city|address street"),
        (",who,kg\n0,Al,pending\n1,Bo,2\n2,Cy,3", "column1|who|kg"),
        ("who,kg,kg\nAl,,\nBo,2,3\nCy,3,4", "who|kg|kg_2"),
        ("who,kg,\nAl,pending,\nBo,2,x\nCy,3,y", "who|kg|column3"),
        ("id,a,b\n1,2,3\n2,5,6\n3,8,9", "id|a|b"),
    ],
)
def test_a_header_ends_where_the_data_begins(text, names, found):
    [sheet] = found(text)
    assert "|".join(sheet.names) == names
    assert text.count("\n") + 1 - sheet.first_row == (2 if "address" in text else 3)


def test_merged_cells(load, tmp_path):
    text = ",,Sold,,\nyear,fee,kg,boxes,left\n2022,7,1,2,3\n,,4,5,6\n2023,9,7,8,9\n"
    [table] = load(workbook(tmp_path / "t.xlsx", ["C1:D1", "A3:A4", "B3:B4"], S=text)).values()
    assert table.names == ["year", "fee", "Sold kg", "Sold boxes", "left"]
    assert [row[:2] for row in table.rows] == [(2022, 7), (2022, None), (2023, 9)]
    assert table.reading.notes == ["fee has merged cells: only their first row has the number"]


@pytest.mark.parametrize(
    ("text", "ranges"),
    [
        (f"{FRUIT}\n{VANS}", "A1:B4 A6:B8"),
        (f"{FRUIT}Source: us\n\nFuel\nin May\n\n{VANS}", "A1:B5 A10:B12"),
        (f"{FRUIT}Fuel\nvan,l,km\nV1,5,6\nV2,7,8\n", "A1:B4 A6:C8"),
        (f"{FRUIT}\nland,2022,2023\nNO,5,6\n\n{VANS}", "A1:B4 A6:C7 A9:B11"),
        (f"{FRUIT}\nland,Out,,In,\n,t,€,t,€\nNO,1,2,3,4\nSE,5,6,7,8", "A1:B4 A6:E9"),
        (f"{FRUIT}\nwho,city\nAl,Oslo\nBo,Rome\n", "A1:B4 A6:B8"),
        (f"who,city\nAl,Oslo\nBo,Rome\n\n{VANS}", "A1:B3 A5:B7"),
        (f"Plan\n{FRUIT}\nActual\n{FRUIT}", "A2:B5 A8:B11"),
        ("fruit,kg,,van,l\napple,1,,V1,5\npear,2,,V2,6\nplum,4", "A1:B4 D1:E3"),
        ("May,,,June\nday,kg,,day,kg\nMo,1,,Tu,5\nWe,2,,Fr,6", "A2:B4 D2:E4"),
        (
            "a,n,,b,m\np,1,,x,5\nq,2,,y,6\nr,4\ns,8,,c,k\nt,9,,v,7\nu,3,,w,8\nz,5",
            "A1:B8 D1:E3 D5:E7",
        ),
        # The rest are one table each.
        (f"{FRUIT}\nfig,8\n\n\nkiwi,9\n", "A1:B9"),
        (f"{FRUIT}\n{FRUIT}", "A1:B9"),
        (f"Harvest\n{FRUIT}\nHarvest\nSivu 2\n{FRUIT}", "A2:B12"),
        (f"Harvest\n{FRUIT}\nPage 2\n{FRUIT}", "A2:B11"),
        (f"{FRUIT}\nBerries\nfig,8\nkiwi,9\n", "A1:B8"),
        (f"{FRUIT}lime,late\n\nfig,late\nkiwi,9\nyam,3", "A1:B9"),
        (f"{FRUIT}\nfig,n/a\nkiwi,9\nyam,3", "A1:B8"),
        (f"{FRUIT}\nfig,2000\nkiwi,9\nyam,3", "A1:B8"),
        ("a,n,m\nx,1,2\ny,3,4\n\nz,off,off\nv,5,6\nw,7,8", "A1:C7"),
        ("who,city\nAl,Oslo\nBo,Rome\n\nCy,Bern\nDi,Riga\nEd,Kyiv", "A1:B7"),
        ("who,day\n\nAl,2024-01-05\nBo,2024-01-06\n\nCy,2024-01-07\nDi,2024-01-08", "A1:B7"),
        ("Bank,North\nAccount,123\nOwner,Al\n\nday,what,sum\nMo,tea,1\nTu,rye,2", "A5:C7"),
        ("Account,123\nOpening,5\nClosing,8\n\nday,what,sum\nMo,tea,1\nTu,rye,2", "A5:C7"),
        ("Of,Sales,v2\nFrom,2024-01-01,\nBy,Al,Bo\n\na,b,c,d\nx,1,2,3\ny,4,5,6", "A5:D7"),
        (f"{FRUIT}\nfig,12 kg\nkiwi,9\nyam,3", "A1:B8"),
        ("Who,Mark\nAl,5\nBo,7\n\nDi,absent\nEd,4\nFa,9", "A1:B7"),
        ("land,a,b,,a,b\nNO,1,2,,3,4\nSE,5,6,,7,8\nDK,9,9,,,", "A1:F4"),
        ("who,kg,,note,by\nAl,1,,,\nBo,2,,late,Cy\nDi,3,,,", "A1:E4"),
    ],
)
def test_tables_that_share_a_sheet(text, ranges, found):
    assert " ".join(str(sheet.area) for sheet in found(text)) == ranges


def test_what_may_be_several_tables_is_noted(found):
    [sheet] = found("fruit,kg,,van,l\napple,1,,V1,5\npear,2,,V2,6")
    assert "from 'van' on stand apart" in sheet.warnings[0]
    [sheet] = found("".join(f"Farm {number}\n{FRUIT}\n" for number in range(20)))
    assert "under 19 other headings" in sheet.warnings[0]
    [sheet] = found(f"{FRUIT}\nPlanned\n{FRUIT}")
    assert "under 1 other heading, such as 'Planned'" in sheet.warnings[0]


@pytest.mark.parametrize("rows", [3, 1500])
@pytest.mark.parametrize("more", ["", ",9"])
def test_a_second_table_in_a_csv_file(rows, more, load):
    second = f"van,litres{more and ',km'}\nV1,50{more}\nV2,60{more}\n"
    tables = load("fruit,kg\n" + "apple,1\n" * rows + f"\nFuel\n{second}")
    if rows == 3 and more:
        tables = {"t": tables["t_1"], "t_2": tables["t"]}  # The largest keeps the file's name.
    assert tables["t"].rows == [("apple", 1)] * rows
    assert [row[:2] for row in tables["t_2"].rows] == [("V1", 50), ("V2", 60)]
    assert tables["t_2"].reading.title == "Fuel"
    assert all("holds 2 tables" in table.reading.notes[0] for table in tables.values())


def test_the_titles_and_header_of_each_page_are_left_out(load):
    page = "Harvest,,\nfruit,kg,\n,May,June\n{},1,2\n{},30,50\n"
    [table] = load(page.format("fig", "yam") + "\n" + page.format("kiwi", "lime")).values()
    assert table.names == ["fruit", "kg May", "kg June"]
    assert [row[0] for row in table.rows] == ["fig", "yam", "kiwi", "lime"]


SHEET = "Harvest\nx,y,z\nfruit,kg,\napple,1,\npear,2,\nplum,4,\n"


@pytest.mark.parametrize(
    ("layout", "names", "rows"),
    [
        ({"header_row": 3}, ["fruit", "kg"], [("apple", 1), ("pear", 2), ("plum", 4)]),
        ({"range": "a3:$B$5"}, ["fruit", "kg"], [("apple", 1), ("pear", 2)]),
        ({"range": "B3:B"}, ["kg"], [(1,), (2,), (4,)]),
        ({"range": "A5:B", "header_row": 3}, ["fruit", "kg"], [("pear", 2), ("plum", 4)]),
        ({"range": "A5:A6", "header_row": 0}, ["column1"], [("pear",), ("plum",)]),
    ],
)
def test_the_user_places_the_table(layout, names, rows, load, tmp_path):
    for source in (SHEET, workbook(tmp_path / "t.xlsx", S=SHEET)):
        assert load(source, Layout("t.*", **layout))["t"][:2] == (names, rows)


def test_each_range_is_a_table(load, tmp_path):
    path = workbook(tmp_path / "t[1].xlsx", S=f"{FRUIT}Fuel\n{VANS}")
    others = [Layout("other.xlsx", range="A1:A2"), Layout("*.xlsx", sheet="T", range="A1:A2")]
    tables = load(
        path, Layout(str(path), range="A1:B4"), Layout(path.name, "S", range="A6:B"), *others
    )
    assert [table.names for table in tables.values()] == [["fruit", "kg"], ["van", "litres"]]
    assert tables["t[1]_2"].reading.title == "Fuel"


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        ({"range": "A3"}, "not like A3:F40"),
        ({"range": "B4:A1"}, "runs backwards"),
        ({"range": "H1:K9"}, "range H1:K9 is empty"),
        ({"range": "A90:B"}, "range A90:B is empty"),
        ({"header_row": 90}, "header_row is 90, and that row is empty"),
        ({"header_row": -1}, "Count from 1"),
        ({"header_row": 5, "range": "A1:B3"}, "below the range A1:B3"),
        ({"sheet": "Sales"}, "no sheet 'Sales'"),
    ],
)
def test_a_layout_that_cannot_be_met_is_refused(layout, message, load, tmp_path):
    for source, name in ((SHEET, "t.csv"), (workbook(tmp_path / "t.xlsx", S=SHEET), "t.xlsx")):
        with pytest.raises(SetupError, match=message):
            load(source, Layout(name, **layout))


def test_a_row_to_leave_out_is_sought_only_in_its_own_table(tmp_path):
    sheets = tables_in(Grid(cells(f"{FRUIT}\n{VANS}")), [Layout("t", leave_out=(2, 7))], tmp_path)
    assert [sheet.layout.leave_out for sheet in sheets] == [(2,), (7,)]


def test_json_has_no_range(load):
    with pytest.raises(SetupError, match="only a CSV file or a workbook"):
        load('[{"n": 1}]', Layout("t.json", range="A1:A2"), name="t.json")


def test_white_space_after_a_closing_quote(load):
    text = '"id"\t,"what"\t\n"A"\t,"say ""hi"" ,\n""ho"""\t\n"B" \t,"x"\t\n'
    assert load(text)["t"][:2] == (["id", "what"], [("A", 'say "hi" ,\n"ho"'), ("B", "x")])


def test_a_stray_quote_in_the_header_loses_no_rows(load):
    assert load('"net" kg,n\n1,2\n3,4\n')["t"].rows == [(1, 2), (3, 4)]


def test_an_empty_cell_typed_as_an_error_is_empty(load, tmp_path):
    def row(number, second):
        first = f'<c r="A{number}" t="inlineStr"><is><t>x{number}</t></is></c>'
        return f'<row r="{number}">{first}{second}</row>'

    seconds = ['t="inlineStr"><is><t>y</t></is></c>', 't="e"/>', 't="e"><v>#REF!</v></c>']
    rows = [row(number, f'<c r="B{number}" {cell}') for number, cell in enumerate(seconds, 1)]
    assert load(xlsx(tmp_path / "t.xlsx", rows))["t"].rows == [("x2", None), ("x3", "#REF!")]


def test_an_archive_with_faulty_dates(load, tmp_path):
    with (
        zipfile.ZipFile(workbook(tmp_path / "sound.xlsx", S=VANS)) as sound,
        zipfile.ZipFile(tmp_path / "t.xlsx", "w") as faulty,
    ):
        for name in sound.namelist():
            member = zipfile.ZipInfo(name)
            member.extra = b"UT\x09\x00\x07" + bytes(8)  # It promises three times, and has two.
            faulty.writestr(member, sound.read(name))
    assert load(tmp_path / "t.xlsx")["t"].rows == [("V1", 50), ("V2", 60)]


def test_a_web_page_saved_as_a_workbook(load):
    page = """<style>td {color: red}</style><h1>Harvest &amp; sales</h1>
    <table><tr><td><table>
    <tr><th rowspan=2>farm<th colspan="2">kg<tr><th>May<th>June
    <tr><td rowspan=2><b>Elm</b><br>Farm<td>1&nbsp;200<td>&nbsp;
    <tr><td>3</td><td>4</td></tr></table></table>
    <p>Fuel<table><tr><td>van<td>litres<tr><td>V1<td>50<tr><td>V2<td>60</table>"""
    first, second = load(page, name="t.xls").values()
    assert first.names == ["farm", "kg May", "kg June"]
    assert first.rows == [("Elm Farm", 1200, None), ("Elm Farm", 3, 4)]
    assert (first.reading.title, second.reading.title) == ("Harvest & sales", "Fuel")


def test_excel_2003_xml(load):
    def cell(kind, value, attribute=""):
        return f'<Cell {attribute}><Data ss:Type="{kind}">{value}</Data></Cell>'

    space = "urn:schemas-microsoft-com:office:spreadsheet"
    header = "".join(cell("String", name) for name in ("day", "note", "kg"))
    row = cell("DateTime", "2024-02-03T00:00:00.000") + cell("Number", 1.234, 'ss:Index="3"')
    text = (
        f'<?xml version="1.0"?><Workbook xmlns="{space}" xmlns:ss="{space}">'
        f'<Worksheet ss:Name="S"><Table><Row ss:Index="3">{header}</Row><Row>{row}</Row>'
        "</Table></Worksheet></Workbook>"
    )
    table = load(text, name="t.xls")["t"]
    assert (table.rows, table.reading.range) == ([(date(2024, 2, 3), None, 1.234)], "A3:C4")
    with pytest.raises(SetupError, match="XML is damaged"):
        load(text[:-5], name="t.xls")


def excel_95(path, texts, code_page=None):
    """A workbook with one column of bytes, in a compound file of 512-byte sectors."""

    def record(kind, data=b""):
        return struct.pack("<HH", kind, len(data)) + data

    start = record(0x809, struct.pack("<4H", 0x500, 5, 0, 0))
    start += record(0x42, struct.pack("<H", code_page)) if code_page else b""
    stream = start + record(0x85, struct.pack("<IHB", len(start) + 16, 0, 1) + b"S") + record(0xA)
    stream += record(0x809, struct.pack("<4H", 0x500, 0x10, 0, 0))
    for row, text in enumerate(texts):
        stream += record(0x204, struct.pack("<4H", row, 0, 0, len(text)) + text)
    stream = (stream + record(0xA)).ljust(4096, b"\0")

    def entry(name, kind, child, first, size):
        title = f"{name}\0".encode("utf-16-le")
        return struct.pack("<64sHBB3i36xiQ", title, len(title), kind, 1, -1, -1, child, first, size)

    header = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(16)
    header += struct.pack("<5H10x8i", 0x3E, 3, 0xFFFE, 9, 6, 1, 9, 0, 4096, -2, 0, -2, 0)
    chains = struct.pack("<10i", *range(1, 8), -2, -3, -2).ljust(512, b"\xff")
    folder = (entry("Root Entry", 5, 1, -2, 0) + entry("Book", 2, -1, 0, 4096)).ljust(512, b"\0")
    path.write_bytes((header + struct.pack("<i", 8)).ljust(512, b"\xff") + stream + chains + folder)
    return path


def test_an_old_workbook_that_names_no_code_page(load, tmp_path):
    words = ["Товар", "Гвозди – оцинкованные", "Краска белая № 5"]
    raw = [word.encode("cp1251") for word in words]
    guessed = load(excel_95(tmp_path / "t.xls", raw))["t"]
    assert "cp1251, a guess" in guessed.reading.notes[0]
    stated = load(excel_95(tmp_path / "t.xls", raw, 1251))["t"]
    given = load(
        excel_95(tmp_path / "t.xls", [w.encode("mac-cyrillic") for w in words]),
        encoding="mac-cyrillic",
    )["t"]
    assert stated.reading.notes == given.reading.notes == []
    for table in (guessed, stated, given):
        assert [*table.names, *(row[0] for row in table.rows)] == words
