"""`EvidenceCache`: a program makes thousands of calls, and each adds little to the evidence."""

from collections.abc import Sequence
from dataclasses import replace

from thinkact.incremental import SeenMessages
from thinkact.provenance.evidence import Conversation, Evidence
from thinkact.provenance.figures import FigureIndex


class EvidenceCache:
    """Keeps the evidence from one call to the next, and reads only the messages that are new.

    It serves one call at a time. A new call must come together with its result.
    """

    def __init__(self) -> None:
        self._seen = SeenMessages()
        self._setting: list[Conversation] = []
        """The conversations, without the messages of the last one."""
        self._evidence = Evidence()
        self._figures = FigureIndex()

    def evidence_of(self, conversations: Sequence[Conversation]) -> Evidence:
        *callers, own = conversations
        setting, known = [*callers, replace(own, messages=())], len(self._seen.messages)
        if self._seen.advance(own.messages) == known and setting == self._setting:
            self._evidence.add_messages(own.messages[known:], has_user=not callers)
        else:
            self._evidence, self._figures = Evidence.of(conversations), FigureIndex()
            self._setting = setting
        return self._evidence

    def figures_of(self, conversations: Sequence[Conversation]) -> FigureIndex:
        evidence = self.evidence_of(conversations)
        self._figures.catch_up(evidence)
        return self._figures
