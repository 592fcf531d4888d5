import csv
import io
import random

import pytest
from langchain_core.tools import ToolException

from thinkact.tools import file_tools
from thinkact.tools.csv_text import without_formulas
from thinkact.tools.workdir import Workdir


@pytest.fixture
def append(tmp_path):
    tool = file_tools(tmp_path)[0]
    return lambda name, text: tool.invoke({"filepath": name, "content": text})


@pytest.mark.parametrize(
    ("text", "written"),
    [
        ("=1+1", "'=1+1"),
        ("-5,=SUM(A1),@x,+a,-1+1", "-5,'=SUM(A1),'@x,'+a,'-1+1"),
        ("a;-5,5;=1\n=2;b;c", "a;-5,5;'=1\n'=2;b;c"),
        ("a\t=1\tb", "a\t'=1\tb"),
        ("a|=1|b", "a|'=1|b"),
        ('a,"=HYPERLINK(""x"",""y"")"', 'a,"\'=HYPERLINK(""x"",""y"")"'),
        ('a,""=1, "=2", =3', 'a,""\'=1,\' "=2",\' =3'),
        ('1,2,"a;=1+1"', '1,2,"a;\'=1+1"'),
        ("-5,2+cmd|' /C x'!A0,b", "'-5,2+cmd|' /C x'!A0,b"),
        ("sep=:\na:=1", "sep=:\na:'=1"),
    ],
)
def test_no_cell_becomes_a_formula(append, tmp_path, text, written):
    assert "to stay text" in append("a.CSV", text)
    assert (tmp_path / "a.CSV").read_text() == written + "\n"


@pytest.mark.parametrize(
    "text",
    [
        "-5",
        "-5,Ann,+3.5,-1e3,-12%,-",
        "-1,5;-2,5;Smith, @home",
        '"-1,200.50",a-b,ann@example.com,x=1',
        '-5,item(s),5" nail',
        '1,"To buy:\n- milk (2 l)\n- bread; -2 left"',
        '"a,=b",c',
        "-5\tAnn\t-6\n\tBob\t1",
    ],
)
def test_numbers_and_ordinary_text_are_unchanged(append, tmp_path, text):
    assert append("a.csv", text) == "Saved to a.csv."
    assert (tmp_path / "a.csv").read_text() == text + "\n"


def test_the_files_own_delimiter_counts_and_other_files_are_left_alone(append, tmp_path):
    append("a.csv", "name;note")
    for name in ("a.csv", "a.tsv", "a.md"):
        append(name, "- milk, bread")
    assert (tmp_path / "a.csv").read_text() == "name;note\n'- milk, bread\n"
    assert (tmp_path / "a.tsv").read_text() == "'- milk, bread\n"
    assert (tmp_path / "a.md").read_text() == "- milk, bread\n"


def test_whatever_the_delimiter_no_cell_starts_with_an_equals_sign():
    rng = random.Random(1)
    for _ in range(1000):
        rows = [["".join(rng.choices('=a1-" ,;\t|\n', k=4)) for _ in range(3)] for _ in range(2)]
        own, text = rng.choice(",;\t|"), io.StringIO()
        csv.writer(text, delimiter=own).writerows(rows)
        guarded = without_formulas(text.getvalue(), own)
        for delimiter in ",;\t|":
            read = list(csv.reader(io.StringIO(guarded, newline=""), delimiter=delimiter))
            assert not any(cell.startswith("=") for row in read for cell in row), guarded
            if delimiter == own:
                assert [[cell.replace("'", "") for cell in row] for row in read] == rows


@pytest.mark.parametrize(
    ("name", "text", "advice"),
    [
        ("report.xlsx", "Alderby,120", r"\.csv name, or save_table"),
        ("new/chart.PNG", "x", "save_chart"),
        ("letter.docx", "x", r"\.txt"),
        ("a.csv", 'a,"open', "does not close"),
    ],
)
def test_text_that_would_spoil_a_file_is_refused(append, tmp_path, name, text, advice):
    before = set(tmp_path.iterdir())
    with pytest.raises(ToolException, match=advice):
        append(name, text)
    assert set(tmp_path.iterdir()) == before


def test_a_file_that_is_still_being_saved_is_not_listed(tmp_path):
    with Workdir(tmp_path / "out").write_whole("a.csv") as draft:
        draft.write_text("half")
        assert file_tools(tmp_path / "out")[2].invoke({}) == "The folder is empty."
