import random

import pytest

from thinkact.tools.encodings import decode, encoding_of

RUSSIAN = ["город;сумма\nМосква;5\n", "id,city\n1,Омск\n2,Тула\n", "ООО «Ромашка» — счёт № 5\n"]
CHINESE = ["城市,金额\n北京,5\n", "id,city\n1,上海\n2,深圳\n", "名称\n苹果（红）\n"]
WESTERN = ["id,city\n1,Zürich\n2,São Paulo\n", "item,price\ncafé,5 €\n", "a,b\n£5,“so”\n"]
JAPANESE = "これは日本語の文章です。東京の天気は晴れです。明日は雨が降るでしょう。\n"
SAVED = [
    *((text, name) for text in RUSSIAN for name in ("cp1251", "utf-16-le", "utf-16")),
    *((text, name) for text in RUSSIAN[:2] for name in ("cp866", "koi8-r")),
    *((text, name) for text in CHINESE for name in ("gbk", "utf-8", "utf-8-sig")),
    *((text, name) for text in WESTERN for name in ("cp1252", "utf-16-be", "utf-32")),
    (JAPANESE, "shift_jis"),
    ("이름,도시\n김철수,서울\n이영희,부산\n", "cp949"),
    ("item,price\ntea,£5\nrye,£7\n", "cp1252"),
    ("id;name\n1;ООО РОМАШКА\n2;ИВАНОВ ИВАН\n3;ОПЛАТА ПО СЧЕТУ\n", "cp1251"),
    ("id,street\n1,Bergstraße 34\n2,Ullevålsveien 14\n3,Grétrystraat 63\n", "cp1252"),
    ("\x1b[31mred\x1b[0m\n", "utf-8"),
    ("", "utf-8"),
]


@pytest.mark.parametrize(("text", "encoding"), SAVED)
def test_text_reads_back_as_it_was_saved(text, encoding):
    assert decode(text.encode(encoding)) == text


def test_the_first_letter_beyond_ascii_may_come_late(tmp_path):
    path = tmp_path / "late.csv"
    path.write_bytes(b"1,plain\n" * 300_000 + "2,Новосибирск\n".encode("cp1251"))
    assert encoding_of(path) == "cp1251"


def test_the_user_is_told_of_any_encoding_but_utf8(caplog):
    for encoding in ("utf-8", "utf-8-sig", "utf-16", "cp1251"):
        decode(RUSSIAN[0].encode(encoding), "a.txt")
    assert caplog.messages == ["a.txt: read as utf-16.", "a.txt: read as cp1251."]


def test_one_damaged_byte_leaves_the_rest_readable():
    assert decode("Москва и Тула".encode() + b"\xff") == "Москва и Тула\ufffd"


def test_binary_data_is_not_text():
    assert decode(random.Random(0).randbytes(5000)) is None
    assert decode(bytes(100)) is None
