"""Word, PowerPoint, and the tables in those, in PDFs and in HTML."""

import io
import sqlite3
import zipfile

import docx
import pptx
import pytest
from docx.opc.constants import CONTENT_TYPE, RELATIONSHIP_TYPE
from docx.opc.packuri import PackURI
from docx.opc.part import Part
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE
from pptx.util import Cm
from pypdf import PdfWriter
from pypdf.generic import DictionaryObject, NameObject, StreamObject

from tests.tools.test_documents import Folder
from thinkact import SetupError, attach
from thinkact.tools.documents.index import index_path
from thinkact.tools.extract import html_text
from thinkact.tools.formats.read import format_of, read_pages

GRID = [
    ["Region", "2023", "", "Note"],
    ["", "Units", "Sum", ""],
    ["North", "1 200", "345", ""],
    ["", "", "12 500", "late"],
    ["South", "7", "8", "a|b"],
]
MERGED = [((0, 0), (1, 0)), ((0, 1), (0, 2)), ((0, 3), (1, 3)), ((2, 0), (3, 0)), ((2, 1), (3, 1))]
TABLE = """\
| Region | 2023 Units | 2023 Sum | Note |
| North | 1 200 | 345 |  |
| North |  | 12 500 | late |
| South | 7 | 8 | a\\|b |"""


def saved(document):
    data = io.BytesIO()
    document.save(data)
    return data.getvalue()


def pages(data):
    return read_pages(data, format_of(data))


def fill(table):
    for first, last in MERGED:
        table.cell(*first).merge(table.cell(*last))
    for row, texts in enumerate(GRID):
        for column, text in enumerate(texts):
            if text:
                table.cell(row, column).text = text


def test_word_in_reading_order():
    document = docx.Document()
    document.sections[0].header.paragraphs[0].text = "Draft"
    document.add_heading("Sales", 2)
    document.add_paragraph("Tea", "List Bullet")
    fill(document.add_table(5, 4))
    document.add_table(1, 1).cell(0, 0).text = "A frame."
    assert pages(saved(document)) == [f"Draft\n\n## Sales\n- Tea\n\n{TABLE}\n\nA frame."]


def test_word_text_outside_plain_paragraphs():
    def run(text):
        return f'<w:r><w:t xml:space="preserve">{text}</w:t></w:r>'

    box = f"<w:txbxContent><w:p>{run('In a box.')}</w:p></w:txbxContent>"
    document = docx.Document()
    body = f"""<w:sdt {nsdecls("w")}
        xmlns:mc="http://schemas.openxmlformats.org/markup-compatibility/2006"><w:sdtContent><w:p>
        <w:hyperlink>{run("Pay ")}</w:hyperlink>
        <w:del><w:r><w:delText>10</w:delText></w:r></w:del><w:ins>{run("20")}</w:ins>
        <w:r><w:rPr><w:vanish/></w:rPr><w:t>hidden</w:t></w:r>
        <w:r><w:footnoteReference w:id="2"/><mc:AlternateContent>
        <mc:Choice Requires="w">{box}</mc:Choice><mc:Fallback>{box}</mc:Fallback>
        </mc:AlternateContent></w:r></w:p></w:sdtContent></w:sdt>"""
    document.element.body.insert(0, parse_xml(body))
    note = f'<w:footnote w:id="2"><w:p>{run("net of tax")}</w:p></w:footnote>'
    notes = f"<w:footnotes {nsdecls('w')}>{note}</w:footnotes>".encode()
    part = Part(PackURI("/word/footnotes.xml"), CONTENT_TYPE.WML_FOOTNOTES, notes)
    document.part.relate_to(part, RELATIONSHIP_TYPE.FOOTNOTES)
    assert pages(saved(document)) == ["Pay 20 (note: net of tax)\n\nIn a box."]


def test_slides(tmp_path):
    deck = pptx.Presentation()
    _, second, third = (deck.slides.add_slide(deck.slide_layouts[5]) for _ in range(3))
    second.shapes.title.text = "Plan"
    second.shapes.add_textbox(Cm(12), Cm(5), Cm(5), Cm(1)).text = "Right"
    group = second.shapes.add_group_shape().shapes.add_group_shape()
    group.shapes.add_textbox(Cm(1), Cm(5.1), Cm(5), Cm(1)).text = "Left"
    fill(second.shapes.add_table(5, 4, Cm(1), Cm(8), Cm(20), Cm(5)).table)
    second.notes_slide.notes_text_frame.text = "Mention the budget."
    figures = CategoryChartData()
    figures.categories = ["May", "June"]
    figures.add_series("Visits", [1.5, 20])
    third.shapes.add_chart(XL_CHART_TYPE.PIE, 0, 0, Cm(5), Cm(5), figures)
    assert pages(saved(deck)) == [
        "",
        f"# Plan\n\nLeft\n\nRight\n\n{TABLE}\n\nSpeaker notes: Mention the budget.",
        "|  | Visits |\n| May | 1.5 |\n| June | 20 |",
    ]
    docs = Folder(tmp_path / "docs")
    path = docs.add("deck.pptx", saved(deck))
    assert docs.lookup("budget") == "[deck.pptx, page 2] Speaker notes: Mention the budget."
    assert TABLE in attach(path)["text"]


TURNS = {0: "", 90: "0 1 -1 0 800 0 cm", 180: "-1 0 0 -1 800 800 cm", 270: "0 -1 1 0 0 800 cm"}


def drawn(*contents, turn=0):
    """A PDF whose pages have these drawing operators, and are shown turned by some degrees."""
    writer = PdfWriter()
    names = {"/Type": "/Font", "/Subtype": "/Type1", "/BaseFont": "/Helvetica"}
    font = DictionaryObject({NameObject(key): NameObject(value) for key, value in names.items()})
    for content in contents:
        page, stream = writer.add_blank_page(800, 800).rotate(turn), StreamObject()
        fonts = DictionaryObject({NameObject("/F"): font})
        page[NameObject("/Resources")] = DictionaryObject({NameObject("/Font"): fonts})
        stream.set_data(f"{TURNS[turn]} {content}".encode())
        page.replace_contents(stream)
    data = io.BytesIO()
    writer.write(data)
    return data.getvalue()


def text_at(x, y, text):
    return f" BT /F 10 Tf {x} {y} Td ({text}) Tj ET "


def aligned(rows, top=700):
    return "".join(
        text_at(50 + 100 * column, top - 14 * row, text)
        for row, texts in enumerate(rows)
        for column, text in enumerate(texts)
    )


@pytest.mark.parametrize("turn", TURNS)
def test_a_ruled_table_in_a_pdf(turn):
    ends, borders = dict(MERGED), ""
    for row in range(5):
        for column in range(4):
            last_row, last_column = ends.get((row, column), (row, column))
            if not any((row, column) == last for last in ends.values()):
                size = f"{100 * (last_column - column + 1)} {-14 * (last_row - row + 1)}"
                borders += f"{45 + 100 * column} {711 - 14 * row} {size} re S "
    content = borders + text_at(50, 730, "Above.") + aligned(GRID) + text_at(50, 600, "Below.")
    assert pages(drawn(content, turn=turn)) == [f"Above.\n\n{TABLE}\n\nBelow."]


def test_an_aligned_table_in_a_pdf_runs_on_under_its_header():
    first = aligned(
        [["Shop", "In", "Out"], ["Old mill", "1 200", "345"], ["Quay .........", "", "7"]]
    )
    wrapped = text_at(50, 672, "Long") + text_at(50, 660, "name") + text_at(150, 672, "5")
    second = aligned([["Pier", "3", "4"], ["Dock", "6", ""]]) + wrapped
    assert pages(
        drawn(text_at(50, 720, "Stock at the end of the year, by shop.") + first, second)
    ) == [
        "Stock at the end of the year, by shop.\n\n"
        "| Shop | In | Out |\n| Old mill | 1 200 | 345 |\n| Quay |  | 7 |",
        "| Shop | In | Out |\n| Pier | 3 | 4 |\n| Dock | 6 |  |\n| Long name | 5 |  |",
    ]


def test_columns_of_prose_and_lists_are_no_tables():
    lines = [f"{side} line {n} of the text" for side in ("left", "right") for n in range(9)]
    columns = "".join(
        text_at(50 + at // 9 * 250, 700 - at % 9 * 12, line) for at, line in enumerate(lines)
    )
    steps = aligned([["1.", "Pack"], ["2.", "Go"]])
    assert pages(drawn(columns, steps, aligned([["Total", "100", "200"]]))) == [
        "\n".join(lines),
        "1. Pack\n2. Go",
        "Total 100 | 200",
    ]


def test_merged_cells_in_html_keep_their_columns():
    rows = "<tr><td rowspan=2>a<td colspan=2>b<td>c<tr><td>1<td>2<td>3"
    assert html_text(f"<table>{rows}</table>") == "a | b | | c |\n| 1 | 2 | 3 |"


@pytest.mark.parametrize("name", ["a.docx", "a.md", "a.html"])
def test_a_passage_from_a_long_table_keeps_its_header(name, tmp_path):
    rows = [["Shop", "Rent"], *([f"Mr. shop{n}", f"{n} 500"] for n in range(100))]
    document = docx.Document()
    for row, texts in zip(document.add_table(len(rows), 2).rows, rows, strict=True):
        row.cells[0].text, row.cells[1].text = texts
    lines = [f"| {shop} | {rent} |" for shop, rent in rows]
    content = {
        "a.docx": saved(document),
        "a.md": "\n".join([lines[0], "|---|--:|", *lines[1:]]),
        "a.html": "<table>" + "".join(f"<tr><td>{shop}<td>{rent}" for shop, rent in rows),
    }
    docs = Folder(tmp_path / "docs")
    docs.add(name, content[name])
    for found in (docs.search("shop77"), docs.lookup("shop77")):
        assert found.partition("\n")[0].endswith("Shop | Rent |")
        assert "Mr. shop77 | 77 500 |" in found
        assert len(found) < 600


def old_office(stream):
    return b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(504) + stream.encode("utf-16-le")


def bomb():
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        archive.writestr("word/document.xml", "<a/>")
        archive.getinfo("word/document.xml").file_size = 4 * 10**9
    return data.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "why"),
    [
        ("a.docx", lambda: saved(docx.Document())[:3000], "is a damaged Word file"),
        ("a.pptx", lambda: b"", "is a damaged PowerPoint file"),
        ("a.docx", lambda: saved(docx.Document()), "has no text"),
        ("a.docx", lambda: old_office("EncryptedPackage"), "needs a password"),
        ("a.doc", lambda: old_office("WordDocument"), "must be saved as .docx"),
        ("a.pptx", lambda: old_office("PowerPoint Document"), "must be saved as .pptx"),
        ("a.docx", bomb, "unpacks to over 300 MB"),
    ],
)
def test_what_cannot_be_read_is_named(name, content, why, tmp_path):
    docs = Folder(tmp_path / "docs")
    path = docs.add(name, content())
    assert why in docs.search("anything").partition(f"Not searched: {name} ")[2]
    with pytest.raises(SetupError, match=why):
        attach(path)


def test_a_lock_file_is_no_document(tmp_path):
    docs = Folder(tmp_path / "docs")
    path = docs.add("~$plan.docx", b"\x03Ann" + bytes(158))
    assert "Not searched" not in docs.search("plan")
    with pytest.raises(SetupError, match="lock file"):
        attach(path)


def test_an_index_of_the_first_format_is_removed(tmp_path):
    current = index_path(tmp_path)
    old = current.with_name(f"{current.stem.partition('-')[0]}-1.db")
    sqlite3.connect(old).execute("CREATE TABLE passages (text)").connection.close()
    assert index_path(tmp_path) != old
    assert not old.exists()
