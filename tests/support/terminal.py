"""Running the command on a real terminal, and typing into it."""

import os
import select
import sys

from tests.support.processes import started
from thinkact.cli.app import main


def run_on_terminal(device, arguments):
    os.login_tty(os.open(device, os.O_RDWR))
    # Nothing here answers a query for the cursor's position.
    os.environ.update(TERM="xterm", PROMPT_TOOLKIT_NO_CPR="1")
    sys.stdin, sys.stdout, sys.stderr = (os.fdopen(n, m, 1) for n, m in enumerate("rww"))
    sys.argv = ["thinkact", *arguments]
    main()


class Terminal:
    def __init__(self, stack, arguments, typed_early):
        self._keys, device = os.openpty()
        stack.callback(os.close, self._keys)
        stack.callback(os.close, device)
        os.write(self._keys, typed_early.encode())
        self._process = stack.enter_context(started(run_on_terminal, os.ttyname(device), arguments))
        self.screen, self._answered_up_to = "", 0

    def answer(self, prompt, keys):
        # A prompt is drawn again when it closes, so wait for the code that opens one as well.
        while prompt not in self.screen[self._answered_up_to :].partition("\x1b[?2004h")[2]:
            assert self._read(), self.screen
        self._answered_up_to = len(self.screen)
        os.write(self._keys, keys.encode())
        return self

    def exit_code(self):
        while self._read():
            pass
        self._process.join()
        return self._process.exitcode

    def _read(self):
        if self._keys not in select.select([self._keys, self._process.sentinel], [], [])[0]:
            return False
        self.screen += os.read(self._keys, 65536).decode(errors="replace")
        return True
