"""What a new process does between fork and exec."""

import fcntl
import os
import signal
import termios
from collections.abc import Callable

# An ignored signal stays ignored across exec, and cudafix ignores some to survive a hang-up.
_INHERITED_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM)
_PR_SET_PDEATHSIG = 1


def ignores_signals() -> bool:
    return any(signal.getsignal(number) == signal.SIG_IGN for number in _INHERITED_SIGNALS)


def restore_signals() -> None:
    for number in (*_INHERITED_SIGNALS, signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())


def for_command(interactive: bool, watchdog: int) -> Callable[[], None]:
    """The command dies with this process, and has a controlling terminal if `interactive`."""
    import ctypes

    prctl = ctypes.CDLL(None).prctl
    parent = os.getpid()

    def set_up() -> None:
        os.write(watchdog, b"%d\n" % os.getpid())
        restore_signals()
        prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
        if os.getppid() != parent:
            os._exit(1)
        # With no controlling terminal, a password prompt fails at once instead of waiting.
        if interactive:
            fcntl.ioctl(0, termios.TIOCSCTTY, 0)

    return set_up
