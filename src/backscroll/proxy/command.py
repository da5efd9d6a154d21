"""Runs a command as if it had been started directly: it keeps the terminal, and gets the signals meant for it.

The command stays in our process group, so that it works in a pipeline and under a shell's job control. We block the
signals that it should get, and take them one by one.
"""

import contextlib
import os
import resource
import signal
import sys
from collections.abc import Mapping
from typing import NoReturn

# A terminal sends these to the whole group, so the command has them already.
_FROM_TERMINAL = {signal.SIGINT, signal.SIGQUIT, signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU}
_TAKEN = _FROM_TERMINAL | {signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2, signal.SIGCONT}


class Command:
    """Make it before any thread starts, since a thread blocks only the signals that were blocked at its start."""

    def __init__(self, arguments: list[str]) -> None:
        self._arguments = arguments
        signal.signal(signal.SIGCHLD, lambda *_: None)  # Some systems drop a signal that has no handler.
        self._mask = signal.pthread_sigmask(signal.SIG_BLOCK, {*_TAKEN, signal.SIGCHLD})

    def run(self, environment: Mapping[str, str]) -> int:
        """The exit status, or minus the number of the signal that ended the command. OSError if it cannot start."""
        if early := signal.sigpending() & {signal.SIGINT, signal.SIGQUIT, signal.SIGTERM}:
            return -int(min(early))
        ignored_by_python = (signal.SIGPIPE, signal.SIGXFSZ)
        child = os.posix_spawnp(
            self._arguments[0], self._arguments, environment, setsigmask=self._mask, setsigdef=ignored_by_python
        )
        while True:
            if (number := _next_signal()) != signal.SIGCHLD:
                os.kill(child, number)
                continue
            changed, status = os.waitpid(child, os.WNOHANG | os.WUNTRACED)
            if changed and not os.WIFSTOPPED(status):
                return os.waitstatus_to_exitcode(status)
            if changed and _foreground() is not None:
                os.kill(os.getpid(), signal.SIGSTOP)  # The shell watches only us.


def exit_as(status: int) -> NoReturn:
    """End as the command did. A shell stops a loop only if Ctrl-C really killed what it ran."""
    if status < 0:
        sys.stderr.flush()
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with contextlib.suppress(OSError):  # SIGKILL has no handler to reset.
            signal.signal(-status, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {-status})
        signal.raise_signal(-status)
    sys.exit(status if status >= 0 else 128 - status)


def _next_signal() -> int:
    """Wait for a signal that the command has not had."""
    while True:
        if sys.platform == "darwin":  # It does not tell who sent a signal.
            number = signal.sigwait({*_TAKEN, signal.SIGCHLD})
            is_typed = _foreground() == os.getpgrp()
        else:
            info = signal.sigwaitinfo({*_TAKEN, signal.SIGCHLD})
            number, is_typed = info.si_signo, info.si_code > 0  # What a process sends has a code of 0 or less.
        if not (is_typed and number in _FROM_TERMINAL):
            return number


def _foreground() -> int | None:
    """The process group that has our terminal, or None if we have no terminal."""
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno())
    except OSError:
        return None
