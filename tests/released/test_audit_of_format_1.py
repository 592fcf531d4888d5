"""The release's journal has an audit and an Inbox, though it logged no decision."""

from thinkact import open_journal
from thinkact.runs.audit import read_effects
from thinkact.runs.progress import read_thread_state
from thinkact.runs.waiting import WaitingThreads


def test_its_effects_have_no_approver_and_its_paused_threads_wait(untouched):
    with open_journal(untouched.journal) as journal:
        effects = list(read_effects(journal))
        names = [info.name for info in journal.listing.recent()]
        paused = {name for name in names if read_thread_state(journal, name).result.questions}
        assert {waiting.thread for waiting in WaitingThreads().find(journal)} == paused != set()
    assert {"succeeded", "waiting", "unknown"} <= {effect.outcome for effect in effects}
    assert {(effect.approver, effect.rule, effect.started) for effect in effects} == {(None,) * 3}
    assert all(effect.tool and effect.arguments for effect in effects)
