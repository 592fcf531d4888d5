import asyncio
import os
import shutil
import sys
import unicodedata
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain_core.tools import ToolException

from tests.tools.calls import artifact_of
from tests.tools.pdfs import pdf
from thinkact.errors import SetupError
from thinkact.tools import document_tools
from thinkact.tools.documents import folder as reading
from thinkact.tools.documents import index

RUSSIAN = "Сотрудникам положен ежегодный отпуск в 28 календарных дней. Отчёт сдают в пятницу."
CHINESE = "员工每年享有十五天带薪年假。报销申请必须在三十天内提交。"
HANDBOOK = """# Handbook

## Holidays
Employees get 25 days of paid leave. Unused leave expires in March.

## Parking
The garage opens at 7 a.m. on weekdays. Dr. Example holds
the key to the garage.
"""


class Folder:
    def __init__(self, root):
        self.root = root
        root.mkdir(exist_ok=True)
        self.tools = document_tools(root)

    def add(self, name, content):
        path = self.root / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def search(self, query):
        return self.tools[0].invoke({"query": query})

    def lookup(self, keyword, **more):
        return self.tools[1].invoke({"keyword": keyword, **more})


@pytest.fixture
def docs(tmp_path):
    folder = Folder(tmp_path / "docs")
    folder.add("handbook.md", HANDBOOK)
    folder.add("ru/правила.txt", RUSSIAN)
    folder.add("规定.txt", CHINESE)
    return folder


def test_a_question_gets_the_passage_that_answers_it_and_its_source(docs):
    assert docs.search("When does the garage open?") == (
        "[handbook.md] ## Parking\nThe garage opens at 7 a.m. on weekdays. Dr. Example holds\n"
        "the key to the garage."
    )


@pytest.mark.parametrize(
    ("query", "source"),
    [
        ("employee holiday", "handbook.md"),
        ("ＧＡＲＡＧＥ", "handbook.md"),
        ("Сколько длится отпуск сотрудника?", "ru/правила.txt"),
        ("ОТПУСКА", "ru/правила.txt"),
        ("отчеты", "ru/правила.txt"),
        ("о́тпуск", "ru/правила.txt"),
        ("правило", "ru/правила.txt"),
        ("年假有多少天？", "规定.txt"),
        ("报销", "规定.txt"),
        ("薪", "规定.txt"),
    ],
)
def test_a_word_is_found_in_any_of_its_forms(docs, query, source):
    assert docs.search(query).startswith(f"[{source}]")


def test_a_chinese_word_outranks_its_scattered_characters(docs):
    docs.add("a.txt", "海水上涨。")
    docs.add("b.txt", "我们的办公室在上海的市中心。")
    assert docs.search("上海").startswith("[b.txt]")


def test_a_title_gets_the_opening_of_its_document(docs):
    docs.add("travel_policy.txt", "First things first.\n\n" + "Travel policy matters. " * 80)
    assert docs.search("Travel policy").startswith("[travel_policy.txt] First things first.")


def test_a_result_is_short_whatever_the_document(docs):
    docs.add("wall.txt", "needle " * 20_000)
    docs.add("solid.txt", "针" * 20_000)
    assert 400 < len(docs.search("needle")) < 1700
    assert 400 < len(docs.search("针")) < 1700


def test_nothing_found_names_the_nearest_documents(docs):
    assert docs.search("handbok").startswith(
        "Nothing found. Try other words. Documents: handbook.md, "
    )


@pytest.mark.parametrize("query", ['garage" OR', "NEAR(garage", "title: garage*", "-garage\0"])
def test_a_query_is_only_words(docs, query):
    assert "The garage opens" in docs.search(query)


@pytest.mark.parametrize(
    ("query", "message"), [(" ?! ", "give a word"), ("a " * 600, "a few words")]
)
def test_a_useless_query_is_refused(docs, query, message):
    with pytest.raises(ToolException, match=message):
        docs.search(query)


@pytest.mark.parametrize("name", ["handbook.md", "Handbook", "[handbook.md]", ""])
def test_lookup_gives_whole_sentences(docs, name):
    assert docs.lookup("garage", document=name).splitlines() == [
        "[handbook.md] The garage opens at 7 a.m. on weekdays.",
        "[handbook.md] Dr. Example holds the key to the garage.",
    ]


def test_lookup_in_russian_and_chinese(docs):
    assert docs.lookup("отчеты") == "[ru/правила.txt] Отчёт сдают в пятницу."
    assert docs.lookup("报销", document="规定") == "[规定.txt] 报销申请必须在三十天内提交。"


def test_lookup_goes_page_by_page(docs):
    docs.add("log.txt", " ".join(f"Crate {n} arrived." for n in range(6)))
    assert docs.lookup("crates").endswith("Crate 3 arrived.\n(2 more. Next: page=2.)")
    assert docs.lookup("crates", page=2) == "[log.txt] Crate 4 arrived.\n[log.txt] Crate 5 arrived."
    with pytest.raises(ToolException, match="from 1 to 2"):
        docs.lookup("crates", page=3)


def test_lookup_says_what_is_missing_or_ambiguous(docs):
    assert docs.lookup("yacht", document="handbook") == "'yacht' is not in handbook.md."
    searched = docs.lookup("leave", document="handbok")
    assert searched.startswith("There is no document 'handbok'. A search gives:\n\n[handbook.md]")
    docs.add("old/handbook.txt", "Leave.")
    with pytest.raises(ToolException, match=r"could be handbook.md, old/handbook.txt"):
        docs.lookup("leave", document="handbook")


def test_a_pdf_is_cited_by_page(docs):
    docs.add("Scan.PDF", pdf("Cover", "The ofﬁce reim-\nburses taxis.", "合同期\n限为两年。"))
    assert docs.search("reimburse") == "[Scan.PDF, page 2] The office reimburses taxis."
    assert docs.lookup("期限", document="Scan.PDF, page 3").startswith("[Scan.PDF, page 3]")


def test_a_pdf_that_only_forbids_editing_is_read(docs):
    docs.add("form.pdf", pdf("Taxis are free.", password=""))
    assert docs.search("taxi") == "[form.pdf, page 1] Taxis are free."


def test_html_is_read_as_a_browser_shows_it(docs):
    docs.add(
        "prices.html",
        "<style>p{}</style><nav>Home</nav><h1>Tea &amp;\n cake</h1><script>var tea</script>"
        "<!-- tea --><p>Gr<b>ee</b>n<br>black<ul><li>hot<li>iced</ul>"
        "<table><tr><td><p>Pot<td>4<tr><td>Cup<td>2</table>",
    )
    assert docs.search("tea") == (
        "[prices.html] # Tea & cake\nGreen\nblack\n- hot\n- iced\nPot | 4 |\nCup | 2 |"
    )
    assert docs.lookup("cup") == "[prices.html] Pot | 4 |\nCup | 2 |"


@pytest.mark.parametrize(
    ("name", "content", "text"),
    [
        ("a.txt", RUSSIAN.encode("cp1251"), RUSSIAN),
        ("a.txt", RUSSIAN.encode("utf-16"), RUSSIAN),
        ("a.txt", RUSSIAN.encode("utf-8-sig") + b"\r\n", RUSSIAN),
        ("a.txt", unicodedata.normalize("NFD", RUSSIAN), RUSSIAN),
        ("a.txt", CHINESE.encode("gbk"), CHINESE),
        ("a.log", RUSSIAN.replace("отпуск", "\x1b[32mотпуск\x1b[0m") + "\0", RUSSIAN),
        ("README", CHINESE, CHINESE),
        ("a.htm", f"<meta charset=koi8-r><p>{RUSSIAN}".encode("koi8-r"), RUSSIAN),
        ("a.htm", f"<meta charset='windows-1251'><p>{RUSSIAN}", RUSSIAN),
        ("a.htm", f'<meta charset="gb2312"><p>镕{CHINESE}'.encode("gbk"), "镕" + CHINESE),
        ("a.htm", f"<meta charset=base64><p>{RUSSIAN}".encode("cp1251"), RUSSIAN),
        ("a.xhtml", f'<?xml version="1.0" encoding="utf-8"?><p>{RUSSIAN}</p>', RUSSIAN),
    ],
    ids=lambda value: value if len(value) < 10 else "",
)
def test_files_read_as_people_save_them(tmp_path, name, content, text):
    docs = Folder(tmp_path / "docs")
    docs.add(name, content)
    assert docs.search("отпуск 年假") == f"[{name}] {text}"


@pytest.mark.parametrize(
    ("name", "content", "why"),
    [
        ("a.pdf", lambda: pdf("Hidden", password="secret"), "needs a password"),
        ("a.pdf", lambda: pdf(""), "has no text, and may be a scan"),
        ("a.pdf", lambda: pdf("Cut short")[:200], "is a damaged PDF"),
        ("a.txt", lambda: bytes(range(256)) * 8, "is not text"),
        ("a.html", lambda: "<div>a" * 5000, "is nested too deeply"),
        ("a.docx", lambda: b"PK", "is a damaged Word file"),
        ("a.odt", lambda: b"PK", "must be saved as .docx, .pptx, PDF, HTML or text"),
    ],
)
def test_a_file_that_cannot_be_read_is_named_and_spoils_nothing(docs, capfd, name, content, why):
    docs.add(name, content())
    docs.add("empty.html", "")
    found = docs.search("garage")
    assert found.startswith("[handbook.md]")
    assert found.endswith(f"(Not searched: {name} {why}.)")
    assert capfd.readouterr().err == ""


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_names_in_a_legacy_encoding_stay_apart(docs):
    for name in ("договор", "справка"):
        docs.add(os.fsdecode(f"{name}.txt".encode("cp1251")), "A yacht.")
    assert docs.lookup("yacht") == "[договор.txt] A yacht.\n[справка.txt] A yacht."


def test_a_huge_file_is_not_read(docs):
    os.truncate(docs.add("huge.txt", ""), 51_000_000)
    assert "huge.txt is over 50 MB" in docs.search("garage")


def test_hidden_files_pipes_and_links_to_the_outside_are_left_out(docs, tmp_path):
    (tmp_path / "private").mkdir()
    (tmp_path / "private/keys.txt").write_text("swordfish")
    (docs.root / "link.txt").symlink_to(tmp_path / "private/keys.txt")
    (docs.root / "linked").symlink_to(tmp_path / "private")
    (docs.root / "loop.txt").symlink_to("loop.txt")
    os.mkfifo(docs.root / "pipe.txt")
    docs.add(".env", "swordfish")
    docs.add(".git/notes.txt", "swordfish")
    assert docs.search("swordfish") == (
        "Nothing found. Try other words. Documents: handbook.md, ru/правила.txt, 规定.txt."
    )


def test_the_index_follows_the_folder(docs):
    path = docs.add("note.txt", "The code is alpha.")
    assert "alpha" in docs.search("code")
    before = path.stat()
    while path.stat().st_ctime_ns == before.st_ctime_ns:
        path.write_text("The code is omega.")
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert docs.search("code") == "[note.txt] The code is omega."
    moved = path.rename(docs.root / "moved.txt")
    assert docs.search("code") == "[moved.txt] The code is omega."
    moved.unlink()
    assert docs.search("code").startswith("Nothing found.")


def test_a_later_run_reads_only_what_has_changed(docs, monkeypatch):
    docs.search("garage")
    read = []
    monkeypatch.setattr(index, "read_chunks", lambda p: read.append(p) or reading.read_chunks(p))
    new = docs.add("new.txt", "A yacht.")
    assert "garage opens" in Folder(docs.root).search("garage")
    assert read == [new]


def test_a_folder_too_large_for_one_call_is_indexed_over_several(docs, monkeypatch):
    monkeypatch.setattr(index, "INDEXING_SECONDS", 0)
    assert "2 documents yet to be indexed" in docs.search("报销")
    assert "1 document yet to be indexed" in docs.search("报销")
    assert docs.search("报销") == f"[规定.txt] {CHINESE}"


def test_a_damaged_or_deleted_index_is_made_again(docs):
    expected, path = docs.search("garage"), index.index_path(docs.root)
    assert path.parent.stat().st_mode & 0o077 == 0
    path.write_bytes(b"rubbish" * 1000)
    assert docs.search("garage") == expected
    shutil.rmtree(path.parent)
    assert docs.search("garage") == expected


def test_agents_can_share_a_new_index(docs):
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda _: Folder(docs.root).lookup("отчет"), range(4)))
    found.append(asyncio.run(docs.tools[1].ainvoke({"keyword": "отчет"})))
    assert found == ["[ru/правила.txt] Отчёт сдают в пятницу."] * 5


def test_a_missing_or_empty_folder_is_named(tmp_path):
    with pytest.raises(SetupError, match="absent is not a folder"):
        document_tools(tmp_path / "absent")
    assert "The folder has no text" in Folder(tmp_path / "empty").search("anything")


def test_a_search_covers_both_halves_of_a_question(docs):
    for number in range(4):
        docs.add(f"kiln {number}.txt", "The glaze kiln fires stoneware pots overnight.")
    docs.add("prices.txt", "Delivery is free of charge.")
    for number in range(8):
        docs.add(f"other {number}.txt", "Nothing of note.")
    assert "Delivery is free" in docs.search("glaze kiln stoneware pots overnight delivery charge")


def test_a_search_follows_a_document_that_the_best_passage_names(docs):
    docs.add("kiln.txt", "The large kiln was bought from Potter Works.")
    for number in range(8):
        docs.add(f"depot {number}.txt", "This depot has an address." if number < 4 else "None.")
    docs.add("Potter Works (supplier).txt", "Its address is 4 Quay Road, behind the old mill.")
    assert "4 Quay Road" in docs.search("address of who sold the large kiln")


def test_the_artifact_names_the_sources_and_counts_what_was_not_searched(docs):
    docs.add("fares.pdf", pdf("Cover", "Taxis are free."))
    docs.add("old.docx", b"PK")
    search, lookup = docs.tools
    sources = [{"document": "fares.pdf", "page": 2}]
    expected = {"kind": "thinkact.passages", "sources": sources, "not_searched": 1}
    assert artifact_of(search, query="taxi") == artifact_of(lookup, keyword="taxi") == expected
    assert artifact_of(search, query="yacht") == expected | {"sources": []}
