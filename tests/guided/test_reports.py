"""The guided loop on spreadsheets and charts: the model writes a query, and nothing else."""

import email
import email.policy
import json

import pytest
from langgraph.types import Command
from openpyxl import load_workbook

from tests.guided.office import mail, mails, queries, saves, sql
from thinkact.models.tool_calling.guided import file_keywords
from thinkact.tools import calculate, email_tool, file_tools, sql_tools

DESK = "desk@example.com"
BOTH = f"Make a spreadsheet and a chart of size by name, and mail both to {DESK}"
SIZES = sql("SELECT name, size FROM items ORDER BY name")


@pytest.fixture
def studio(office):
    """An office that can save results and attach files."""
    work = office.work = office.folder / "work"
    office.tools = [
        *sql_tools(office.folder / "shop.db", workdir=work),
        *file_tools(work),
        calculate,
        email_tool(outbox=office.folder / "mail", workdir=work),
    ]
    return office


def only_mail(office):
    [path] = office.folder.glob("mail/*.eml")
    return email.message_from_bytes(path.read_bytes(), policy=email.policy.default)


def attached(office):
    return [part.get_filename() for part in only_mail(office).iter_attachments()]


def rows_of(path):
    return list(load_workbook(path).active.values)


def test_one_query_gives_a_spreadsheet_a_chart_and_a_mail_with_both(studio, mode):
    agent = studio.run(BOTH, SIZES, mail("Here they are."), mode=mode)
    assert attached(studio) == ["size-by-name.xlsx", "size-by-name.png"]
    assert rows_of(studio.work / "size-by-name.xlsx") == [
        ("name", "size"),
        ("Lamp", 41),
        ("Rug", 17),
    ]
    assert f"Sent to {DESK}." in agent.ending[1]
    assert "Lamp" not in str(agent.requests[-1]["messages"])


def test_other_requests_are_asked_as_if_there_were_nothing_to_save_or_attach(studio):
    request, replies = f"Mail {DESK} the largest size.", [*queries("SELECT max(size) FROM items")]
    agent = studio.run(request, *replies, *mails("{value}"))
    shown = json.dumps(agent.requests)
    assert not any(word in shown for word in ("save_table", "save_chart", "attachments", "cc?"))
    assert attached(studio) == []


def test_files_about_different_things_have_a_query_each(studio):
    request = "Make a spreadsheet of the shelves and a pie chart of size by name."
    agent = studio.run(request, SIZES, sql("SELECT room FROM shelves"))
    assert rows_of(studio.work / "shelves.xlsx") == [("room",), ("Attic",), ("Cellar",)]
    assert agent.state["messages"][3].tool_calls[0]["args"]["kind"] == "pie"
    assert (studio.work / "size-by-name.png").exists()


def test_a_made_up_name_spares_the_file_that_has_it(studio):
    (studio.work / "items.xlsx").write_text("mine")
    studio.run("Make a spreadsheet of the items.", SIZES)
    assert (studio.work / "items.xlsx").read_text() == "mine"
    assert len(rows_of(studio.work / "items-2.xlsx")) == 3


def test_a_named_file_that_may_not_be_overwritten_stops_the_mail(studio):
    (studio.work / "old.xlsx").write_text("mine")
    agent = studio.run(f"Save the sizes to old.xlsx and mail it to {DESK}", SIZES)
    assert not list(studio.folder.glob("mail/*"))
    assert "exists" in agent.ending[1]


def test_a_result_that_cannot_be_drawn_is_queried_again_for_both_files(studio):
    studio.run(BOTH, sql("SELECT name, owner FROM items"), SIZES, mail("Here."))
    assert attached(studio) == ["size-by-name.xlsx", "size-by-name.png"]
    assert rows_of(studio.work / "size-by-name.xlsx")[0] == ("name", "size")


def test_no_rows_make_no_file_and_no_mail(studio):
    agent = studio.run(BOTH, sql("SELECT name, size FROM items WHERE size > 99"))
    assert agent.ending[1].startswith("Nothing was sent or changed: I found no such records")
    assert not list(studio.work.iterdir())


def test_a_rejected_file_stops_the_mail_and_a_renamed_one_is_attached(studio):
    request = f"Mail a spreadsheet of the items to {DESK}"
    agent = studio.run(request, SIZES, approve=["save_table"])
    agent.send(Command(resume={agent.state["__interrupt__"][0].id: {"type": "reject"}}))
    assert "a file was not saved" in agent.ending[1]

    agent = studio.run(request, SIZES, approve=["save_table"])
    agent.provider.replies.append(mail("Here."))
    [question] = agent.state["__interrupt__"]
    arguments = question.value["arguments"] | {"filepath": "mine.xlsx"}
    agent.send(Command(resume={question.id: {"type": "edit", "arguments": arguments}}))
    assert attached(studio) == ["mine.xlsx"]


def test_later_requests_draw_the_last_result_and_mail_the_drawing(studio):
    agent = studio.run("Make a spreadsheet of the items.", SIZES)
    agent.say("Now make a chart of that")
    agent.provider.replies.append(mail("Here."))
    agent.say(f"Mail it to {DESK}")
    assert attached(studio) == ["name-size.png"]


def test_a_named_file_is_attached_and_a_copy_goes_where_the_request_says(studio):
    (studio.work / "terms.pdf").write_bytes(b"%PDF")
    studio.run(f"Mail terms.pdf to {DESK}, cc boss@example.com", mail("The terms."))
    assert (attached(studio), only_mail(studio)["cc"]) == (["terms.pdf"], "boss@example.com")


def test_a_copy_for_the_only_address_goes_to_it_even_if_it_has_cc_in_its_name(studio):
    to = "accounts@example.com"
    studio.run(f"Make a spreadsheet of the items and send a copy to {to}", SIZES, mail("Here.", to))
    assert (only_mail(studio)["to"], only_mail(studio)["cc"]) == (to, None)


def test_a_text_file_is_written_before_it_is_attached(studio):
    request = f"Save the names of the items to names.txt and mail it to {DESK} as an attachment"
    replies = *queries("SELECT name FROM items"), *saves("names.txt", "{name}")
    studio.run(request, *replies, mail("Here."))
    [part] = only_mail(studio).iter_attachments()
    assert part.get_content().split() == ["Lamp", "Rug"]


def test_a_figure_for_the_text_is_queried_apart(studio):
    request = f"Mail a spreadsheet of the items to {DESK}, with the total size in the text"
    studio.run(request, SIZES, sql("SELECT sum(size) AS total FROM items"), mail("It is {total}."))
    assert only_mail(studio).get_body().get_content().strip() == "It is 58."


def test_a_figure_is_still_looked_up_for_a_mail_with_a_named_file(studio):
    (studio.work / "terms.pdf").write_bytes(b"%PDF")
    request = f"Mail the total size to {DESK} and attach terms.pdf"
    studio.run(request, *queries("SELECT sum(size) FROM items"), *mails("It is {value}."))
    assert only_mail(studio).get_body().get_content().strip() == "It is 58."
    assert attached(studio) == ["terms.pdf"]


def test_without_a_folder_no_mail_goes_in_place_of_the_files(office):
    agent = office.run(BOTH)
    assert "--workdir" in agent.ending[1]
    assert not office.sent


@pytest.mark.parametrize(
    ("request_", "wanted"),
    [
        ("Export the overdue loans to Excel", [".xlsx"]),
        ("Save the debtors to debtors.csv", ["debtors.csv"]),
        ("Plot revenue per year in trend.svg", ["trend.svg"]),
        ("Which city has the most clients? Show it as a chart.", [".png"]),
        ("Send me a spreadsheet of sales, no chart", [".xlsx"]),
        ("Сделай таблицу и график продаж по месяцам", [".xlsx", ".png"]),
        ("Выгрузи должников в долги.xlsx", ["долги.xlsx"]),
        ("做一个每月销售额的表格和图表", [".xlsx", ".png"]),
        ("把订单保存到订单.xlsx", ["订单.xlsx"]),
        ("Add the total to log.csv", []),
        ("Write the total in sales.xlsx to out.txt", []),
        ("Mail a@example.com the total from the spreadsheet", []),
        ("Tell a@example.com that the chart is late", []),
        ("Give me the chart of accounts", []),
        ("Покажи таблицу клиентов", []),
        ("根据表格中的数据，把总额发给a@example.com", []),
    ],
)
def test_the_files_that_a_request_asks_for(request_, wanted):
    assert [file.name or file.suffix for file in file_keywords.files_to_make(request_)] == wanted


@pytest.mark.parametrize(
    ("request_", "names"),
    [
        ("Mail a.pdf and b.xlsx to a@example.com", ["a.pdf", "b.xlsx"]),
        ("Thank a@example.com and attach terms.pdf", ["terms.pdf"]),
        ("Отправь отчёт.pdf на a@example.com", ["отчёт.pdf"]),
        ("把report.pdf发给a@example.com", ["report.pdf"]),
        ("Read the attached bill.pdf and mail its total to a@example.com", []),
        ("Mail the contents of notes.txt to a@example.com", []),
        ("From sales.xlsx, mail the total to a@example.com", []),
        ("Mail a@example.com the total, but do not attach sales.xlsx", []),
    ],
)
def test_the_files_that_a_request_attaches(request_, names):
    assert file_keywords.files_to_attach(request_) == names


@pytest.mark.parametrize(
    ("request_", "is_sent"),
    [
        ("Draw a chart of sales and send it to the managers", True),
        ("Draw a chart of sales and send to a@example.com", True),
        ("Построй график продаж и отправь на a@example.com", True),
        ("做一个销售额的图表，然后发给a@example.com", True),
        ("Draw a chart of sales. Mail the number of orders to a@example.com", False),
        ("Make a spreadsheet of pay, and mail a@example.com the head count", False),
    ],
)
def test_a_mail_about_something_else_carries_no_file(request_, is_sent):
    assert file_keywords.sends_the_files(request_) == is_sent
