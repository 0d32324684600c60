"""A pseudo-terminal for a command: it keeps output in order, unbuffered, and with progress bars."""

import contextlib
import fcntl
import os
import select
import struct
import termios
import time
from collections.abc import Callable

# Wide, because pip and rich break lines at the terminal's edge, even inside a path.
_ROWS, _COLUMNS = 50, 160
_OUTPUT_FLAGS = 1
_PATIENCE_MILLISECONDS = 50


class TerminalPair:
    def __init__(self, take_typed: Callable[[], str]) -> None:
        self._take_typed = take_typed
        self._own_end, child_end = os.openpty()
        self.child_end = open(child_end, "r+b", buffering=0)
        self.hung_up = False
        self._untyped = b""
        settings = termios.tcgetattr(child_end)
        settings[_OUTPUT_FLAGS] &= ~termios.OPOST  # or every \n would be saved as \r\n
        termios.tcsetattr(child_end, termios.TCSANOW, settings)
        fcntl.ioctl(child_end, termios.TIOCSWINSZ, struct.pack("4H", _ROWS, _COLUMNS, 0, 0))
        os.set_blocking(self._own_end, False)
        self._readable = select.poll()
        self._readable.register(self._own_end, select.POLLIN)

    def __enter__(self) -> "TerminalPair":
        return self

    def __exit__(self, *_: object) -> None:
        self.child_end.close()
        os.close(self._own_end)

    def read(self) -> bytes:
        """What the command has printed, after a short wait if there is nothing yet."""
        self._pass_input_on()
        self._readable.poll(_PATIENCE_MILLISECONDS)
        try:
            return os.read(self._own_end, 1 << 16)
        except BlockingIOError:
            return b""
        except OSError:  # every process has closed the other end, so poll no longer waits
            self.hung_up = True
            time.sleep(0.005)
            return b""

    def _pass_input_on(self) -> None:
        """Never waits: what does not fit now goes with a later call."""
        self._untyped += os.fsencode(self._take_typed())
        if self._untyped:
            with contextlib.suppress(OSError):
                self._untyped = self._untyped[os.write(self._own_end, self._untyped) :]
