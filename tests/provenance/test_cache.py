"""A program's calls share their evidence, and are judged as if each had gathered its own."""

from dataclasses import replace

from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

from tests.provenance.office import BOSS, EVE, TASK
from thinkact.provenance import evidence
from thinkact.provenance.cache import EvidenceCache
from thinkact.provenance.calls import TracedCall
from thinkact.provenance.evidence import Conversation
from thinkact.testing import call
from thinkact.tools import code_tool

PROGRAM = f"""
def mail_all():
    for to in ("{BOSS}", "ALDER@example.org", "{EVE}", "new@example.org"):
        send_email(to=to, subject="", body="Of 1200.5, 7391 and 2401, at http://site.test/a.")
mail_all()
run_sql(query="SELECT email, status FROM clients")
mail_all()
run_sql(query="SELECT total FROM orders")
read_file(filepath="memo.txt")
calculate("1200.5 * 2")
mail_all()
"""


def test_the_sources_are_those_of_fresh_evidence(office, monkeypatch):
    sources, origins = TracedCall.sources, set()

    def compared(traced):
        found = sources(traced)
        assert found == sources(replace(traced, cache=EvidenceCache()))
        origins.update(source["origin"] for source in found)
        return found

    monkeypatch.setattr(TracedCall, "sources", compared)
    own = [code_tool(office.tools)]
    office.run(call("run_python", code=PROGRAM), own=own, approve=["send_email"])
    assert origins == {"user", "cell", "computed", "text", "nowhere"}


def test_a_result_is_read_once_however_many_calls_follow(office, monkeypatch):
    readings_of, read = evidence.readings_of, []
    monkeypatch.setattr(
        evidence, "readings_of", lambda *given: read.append(given[0].name) or readings_of(*given)
    )
    code = "for row in run_sql(query='SELECT email FROM clients'): send_email(row['email'], '', '')"
    assert not office.run(call("run_python", code=code), own=[code_tool(office.tools)])
    assert len(office.mailed) == 3
    assert read.count("run_sql") == 2  # The second time is for the program's own result.


def test_another_thread_or_prompt_starts_afresh():
    asked = AIMessage("", tool_calls=[call("look") | {"id": "1"}])
    thread = [HumanMessage(TASK), asked, ToolMessage(EVE, tool_call_id="1", name="look")]
    cache = EvidenceCache()
    for conversations in (
        [Conversation(thread)],
        [Conversation(thread[:1])],
        [Conversation(thread, "Be brief.")],
        [Conversation([HumanMessage("Go.")]), Conversation(thread, "Be brief.")],
    ):
        assert cache.evidence_of(conversations) == evidence.Evidence.of(conversations)
