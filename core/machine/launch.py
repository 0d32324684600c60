"""The earlier spelling of `read_command`, until its callers have moved."""

from collections.abc import Sequence

from cudafix.core.installers.shell import Found, Shell
from cudafix.core.machine.command import read_command


class Launch(Shell):
    def follow(self, argv: Sequence[str]) -> Found:
        command = read_command(argv, self.environ, self.cwd)
        self.environ, self.cwd, self.because = dict(command.environ), command.cwd, command.because
        return command.python
