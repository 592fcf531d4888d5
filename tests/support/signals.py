"""For a process that a test interrupts."""

import signal
import threading
import time


def hear_ctrl_c():
    """Python misses a signal that comes just as the main thread blocks, until that thread wakes.

    A test's signal often comes just then, so this wakes the thread with one that does nothing.
    """

    def wake_main_thread():
        while True:
            time.sleep(0.2)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGWINCH)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGWINCH, lambda *_: None)
    threading.Thread(target=wake_main_thread, daemon=True).start()
