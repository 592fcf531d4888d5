"""`run_python`: no write is repeated or lost, and a preview shows only what will happen."""

import itertools

import pytest
from langchain.agents.middleware import wrap_tool_call

from tests.support.modes import invoke, on, says
from tests.tool_calls.world import Crash
from tests.tools.test_code import ASKING, PEOPLE, REMIND, approving, pending, shop  # noqa: F401
from thinkact import create_agent, tool
from thinkact.runs.fork import fork
from thinkact.runs.result import read_result
from thinkact.testing import ScriptedModel, call
from thinkact.tools import code_tool, email_tool, sql_tools

# ruff: noqa: F811

FAULTY = REMIND + "    1 / (row['owes'] - 11)"
REWORDED = REMIND.replace("You owe", "Pay")


def program(code):
    return call("run_python", code=code)


def say(shop, *steps, **options):
    return invoke(shop.graph(*steps, **options), says("Go on."), on("t"))


def recipients(shop):
    return [to for to, _ in shop.sent]


def test_identical_calls_are_asked_about_as_repeats_in_the_one_batch(shop):
    state = shop.run(f"for to in {PEOPLE[:2]} * 2: send_email(to, '', '')", **ASKING)
    assert [reason for reason, _ in pending(state)] == ["approval"] * 2 + ["repeat"] * 2
    assert "__interrupt__" not in shop.resume(approving(state), **ASKING)
    assert recipients(shop) == PEOPLE[:2] * 2


def test_another_try_at_a_write_that_failed_is_no_repeat(shop):
    send, shop.mishaps = "send_email('a@example.com', '', '')", {1: ValueError("busy")}
    assert "__interrupt__" not in shop.run(f"try: {send}\nexcept RuntimeError: {send}")
    assert "1 failed; 1 done" in shop.told


def test_a_replay_that_departs_asks_before_it_writes_to_the_same_place(shop):
    numbers = itertools.count()

    @wrap_tool_call
    def stamp(request, handler):
        result = handler(request)
        is_stamped = request.tool_call["name"] == "calculate"
        return result.model_copy(update={"content": f"{next(numbers)}.5"}) if is_stamped else result

    code = f"stamp = calculate('7')\nfor to in {PEOPLE}: send_email(to, '', str(stamp))"
    shop.mishaps = {2: Crash()}
    with pytest.raises(Crash):
        shop.run(code, middleware=[stamp])
    state = shop.resume(None, middleware=[stamp])
    assert pending(state) == [("repeat", to) for to in PEOPLE[:2]]
    assert recipients(shop) == PEOPLE[:2]


def test_a_replay_that_stops_early_still_tells_what_was_sent(shop, monkeypatch):
    shop.mishaps = {3: Crash()}
    with pytest.raises(Crash):
        shop.run(REMIND)
    monkeypatch.setattr("thinkact.tools.code.program.MAX_CALLS", 1)
    shop.resume(None)
    assert "Calls of send_email: 2 done; 1 unknown." in shop.told


def test_a_program_written_again_over_other_data_asks_only_where_it_differs(shop):
    def change_and_write_again(_):
        shop.change("UPDATE clients SET owes = 99 WHERE owes = 11")
        return program(REMIND)

    state = say(shop, program(FAULTY), change_and_write_again)
    assert pending(state) == [("repeat", PEOPLE[1])]


def test_any_write_in_other_words_is_asked_about_and_a_further_one_is_not(shop):
    made = []
    shop.extra = [tool("refund", effect="write")(lambda order, why: made.append(order))]
    loop = "for order in range(3): refund(order=order, why='late')"
    shop.run(f"{loop}; 1 / (order - 1)", loop)
    assert made == [0, 1, 2]
    loop = loop.replace("3", "3, 6")
    state = say(shop, program(f"{loop}; 1 / 0"), program(loop.replace("late", "slow")))
    assert (made, pending(state)[0]) == ([0, 1, 2, 3], ("repeat", None))


def test_a_program_that_caught_a_failure_makes_only_that_call_again(shop):
    code = f"for to in {PEOPLE}:\n  try: send_email(to, '', '')\n  except RuntimeError: pass"
    shop.mishaps = {2: ValueError("busy")}
    shop.run(code, code)
    assert recipients(shop) == [*PEOPLE, PEOPLE[1]]


def test_approved_calls_that_a_failure_left_are_told_and_asked_about_anew(shop):
    state, shop.mishaps = shop.run(REMIND, **ASKING), {2: ValueError("busy")}
    last = state["__interrupt__"][2]
    edit = {"type": "edit", "arguments": last.value["arguments"] | {"body": "Hello."}}
    state = shop.resume(approving(state) | {last.id: edit}, program(REMIND), **ASKING)
    assert "Not run: 1 of the calls that were shown" in shop.told
    assert pending(state) == [("approval", to) for to in PEOPLE[1:]]


def test_after_a_new_message_the_model_learns_what_was_sent(shop):
    state = shop.run(REMIND, **ASKING)
    shop.resume({state["__interrupt__"][0].id: {"type": "approve"}}, **ASKING)
    say(shop, program(REMIND))
    told = shop.model.requests[0][-2].text
    assert "Calls of send_email: 1 done.\nNot run: 2 of the calls" in told
    assert recipients(shop) == PEOPLE


def test_so_it_does_after_a_crash(shop):
    shop.mishaps = {2: Crash()}
    with pytest.raises(Crash):
        shop.run(REMIND)
    [question] = say(shop)["__interrupt__"]
    state = shop.resume({question.id: {"type": "done"}}, program(REWORDED))
    assert "Calls of send_email: 2 done." in shop.model.requests[0][-2].text
    assert pending(state) == [("repeat", to) for to in PEOPLE[:2]]


@pytest.mark.parametrize(("first", "asked", "sent"), [(REMIND, 0, 6), (FAULTY, 2, 2)])
def test_a_new_request_sends_again_unless_it_may_only_finish_the_job(shop, first, asked, sent):
    shop.run(first)
    state = say(shop, program(REMIND))
    assert (len(state.get("__interrupt__", ())), len(shop.sent)) == (asked, sent)


def test_a_fork_asks_before_it_sends_again_even_from_other_data(shop):
    shop.run(REMIND)
    shop.change("UPDATE clients SET owes = 99 WHERE owes = 11")
    fork(shop.journal, shop.graph, "t", "copy", 1)
    state = invoke(shop.graph(), None, on("copy"))
    assert pending(state) == [("repeat", to) for to in PEOPLE]


def test_two_programs_of_one_step_run_in_order(shop):
    state = say(shop, [program(REMIND), program(REMIND + "\n")])
    assert (recipients(shop), pending(state)) == (PEOPLE, [("repeat", to) for to in PEOPLE])


def test_a_program_waits_for_the_direct_write_before_it(shop):
    mailed = []
    mail = tool("mail", effect="write")(lambda body: mailed.append(body))
    store = tool("store", effect="write")(lambda: shop.change("UPDATE clients SET owes = 5"))
    code = "mail(body=run_sql(query='SELECT max(owes) AS m FROM clients')[0]['m'])"
    tools = [store, code_tool([*sql_tools(shop.folder / "shop.db"), mail])]
    shop.graph = lambda *steps: create_agent(
        ScriptedModel([*steps, "Done."]), tools, checkpointer=shop.journal, approve=["store"]
    )
    shop.resume(approving(say(shop, [call("store"), program(code)])))
    assert mailed == [5]


def test_a_read_after_a_held_write_is_not_made_early(shop):
    def add(email):
        shop.change(f"INSERT INTO clients VALUES ('{email}', 0, '')")

    schema = {"type": "object", "properties": {"email": {"type": "string", "format": "email"}}}
    shop.extra = [tool(add, effect="write", args_schema=schema)]
    code = "add(email='n@example.com')\nlen(run_sql(query='SELECT * FROM clients'))"
    shop.resume(approving(shop.run(code, approve=["add"])), approve=["add"])
    assert shop.told.endswith("Value: 4")


@pytest.mark.parametrize("test", ["r", "r != 'ok'", "'ok' not in r", "r['id']", "r.upper()"])
def test_a_branch_on_a_write_is_neither_previewed_nor_taken_after_a_rejection(shop, test):
    code = f"""r = append_to_file(filepath='a', content='b')
try:
    if {test}: send_email('yes@example.com', '', '')
except Exception:
    send_email('no@example.com', '', '')"""
    [question] = shop.run(code, **ASKING)["__interrupt__"]
    assert "__interrupt__" not in shop.resume({question.id: {"type": "reject"}}, **ASKING)
    assert "was rejected" in shop.told


def test_results_that_are_only_kept_or_printed_do_not_split_the_batch(shop):
    code = f"done = [send_email(to, '', '') for to in {PEOPLE}]\nprint(len(done), done)"
    state = shop.run(f"{code}\nsend_email('z@example.com', '', str(len(done)))", **ASKING)
    assert len(pending(state)) == 4


def test_a_result_that_a_crash_lost_goes_into_no_other_call(shop):
    shop.mishaps = {1: Crash()}
    with pytest.raises(Crash):
        shop.run("send_email('b@example.com', '', send_email('a@example.com', '', ''))")
    [question] = read_result(shop.journal, "t").questions
    shop.resume({question.id: {"type": "done"}})
    assert recipients(shop) == ["a@example.com"]
    assert "result is not known" in shop.told


def test_an_older_file_is_not_mailed_in_place_of_a_rejected_save(shop):
    work = shop.folder / "reports"
    work.mkdir()
    (work / "a.csv").write_text("old")
    tools = [
        *sql_tools(shop.folder / "shop.db", workdir=work),
        email_tool(outbox=shop.folder / "out", workdir=work),
    ]
    code = """save_table(query='SELECT owes FROM clients', filepath='a.csv')
send_email(to='a@example.com', subject='', body='', attachments=['a.csv'])"""
    model = ScriptedModel([program(code), "Done."])
    graph = create_agent(
        model, [code_tool(tools)], checkpointer=shop.journal, approve=["save_table"]
    )
    shop.graph = lambda: graph
    [question] = say(shop)["__interrupt__"]
    shop.resume({question.id: {"type": "reject"}})
    assert "it is an older file" in model.requests[-1][-1].text
    assert not list(shop.folder.glob("out/*"))
