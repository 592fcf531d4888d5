"""What a waiting call shows of where its values came from."""

import pytest

from tests.provenance.office import BOSS, EVE, fetch, mail, sql
from thinkact.provenance.calls import MAX_TRACED
from thinkact.testing import call

ORDERS = sql("SELECT total FROM orders")
MEMO = call("read_file", filepath="memo.txt")
NOWHERE = "not found in the user's messages or in anything read"


def calculate(expression):
    return call("calculate", expression=expression)


def sources_of(office, *steps, **options):
    [question] = office.run(*steps, approve=["send_email"], **options)
    return question["sources"]


def test_each_destination_mention_and_figure_has_an_entry(office):
    body = f"1. Alder owes 1,200.50\n2. Ask {EVE} about 4999"
    reads = [sql("SELECT email, note FROM clients"), ORDERS]
    sources = sources_of(office, *reads, mail(f"{BOSS}, alder@example.org", body))
    assert sources[1] == {
        "argument": "to",
        "value": "alder@example.org",
        "kind": "destination",
        "origin": "cell",
        "where": "a whole cell of clients.email",
        "table": "clients",
        "column": "email",
        "doubtful": False,
    }
    assert [(s["value"], s["kind"], s["origin"], s["column"], s["doubtful"]) for s in sources] == [
        (BOSS, "destination", "user", None, False),
        ("alder@example.org", "destination", "cell", "email", False),
        (EVE, "mention", "text", "note", True),
        ("1,200.50", "figure", "cell", "total", False),
        ("4999", "figure", "text", "note", True),
    ]


@pytest.mark.parametrize(
    ("reads", "body", "where", "is_doubtful"),
    [
        ([], "By 20%.", "the user's message", False),
        ([], "On 2025-05-09.", "the user's message", False),
        ([], "On 2025-05-10.", NOWHERE, True),
        ([ORDERS], "1 200,5 €", "a whole cell of orders.total", False),
        ([ORDERS], "About 7.13kg", "a whole cell of orders.total", False),
        ([ORDERS], "7.12", NOWHERE, True),
        ([ORDERS], "3 orders", "the number of a query's rows", False),
        (
            [sql("SELECT id FROM clients"), sql("SELECT count(*) FROM clients LIMIT 3")],
            "共3个",
            "computed by a query from clients",
            False,
        ),
        (
            [sql("SELECT sum(total) FROM orders")],
            "1227.63",
            "computed by a query from orders.total",
            False,
        ),
        ([sql("SELECT 4999 FROM orders")], "4999", NOWHERE, True),
        (
            [sql("SELECT substr(note, 6, 4) + 0 FROM clients")],
            "4999",
            "text that a query made from clients.note",
            True,
        ),
        ([MEMO], "7391", "free text in the file memo.txt", True),
        ([ORDERS, calculate("1200.5 * 1.2")], "1440.60", "computed by the calculator", False),
        (
            [MEMO, calculate("7391 * 20")],
            "147820",
            "computed from free text in the file memo.txt",
            True,
        ),
        ([calculate("4998 + 1")], "4999", "computed from numbers that were not found", True),
    ],
)
def test_a_figure_is_traced(office, reads, body, where, is_doubtful):
    task = f"Add 20% for 2025-05-09 and tell {BOSS}."
    _, figure = sources_of(office, *reads, mail(BOSS, body), task=task)
    assert (figure["where"], figure["doubtful"]) == (where, is_doubtful)


def test_a_doubtful_figure_does_not_hold_a_write_back(office):
    assert office.run(mail(BOSS, "4999, says http://other.example/")) == []


def test_a_statement_has_figures_and_no_destination(office):
    statement = f"UPDATE clients SET id = 77 WHERE email = '{BOSS}'"
    [question] = office.run(call("write_sql", statement=statement))
    assert [(s["kind"], s["value"]) for s in question["sources"]] == [
        ("mention", BOSS),
        ("figure", "77"),
    ]


def test_a_call_with_too_much_to_trace_waits_and_its_list_stays_short(office):
    addresses = " ".join(f"a{number}@example.com" for number in range(MAX_TRACED + 50))
    body = " and ".join(map(str, range(5000)))
    [question] = office.run(mail(addresses.replace(" ", ","), body), task=addresses)
    assert len(question["sources"]) == 2 * MAX_TRACED + 1
    assert question["sources"][MAX_TRACED]["where"] == "not traced, as the call holds too much"


@pytest.mark.parametrize(
    "text", ["", " ", "@", "<>", "://", "\0\ud800", "./", "/", "²٣", "9" * 5000]
)
def test_odd_values_wait(office, text):
    calls = [mail(text, text), call("append_to_file", filepath=text, content=text)]
    assert len(office.run(MEMO, calls)) == 2
    assert not text.strip() or office.run(MEMO, fetch(text))


def test_the_column_numbers_of_a_query_are_no_figures(office):
    query = "SELECT id, sum(total) FROM orders WHERE total > 4321 GROUP BY 1 ORDER BY 2 DESC, 1"
    [question] = office.run(sql(query), approve=["run_sql"])
    assert [source["value"] for source in question["sources"]] == ["4321"]
