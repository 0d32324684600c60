"""Runs one session where other terminals can reach it. As a module, it is the detached process."""

import os
import signal
import sys
from pathlib import Path

from cudafix.core.model.events import Emit, Notice, Quit
from cudafix.core.model.request import Request
from cudafix.core.session.channel import Channel
from cudafix.core.session.codec import decode
from cudafix.core.session.live import Broadcast, is_watched
from cudafix.core.session.session import run_session
from cudafix.core.session.transcripts import Summarizer, unseen_endings
from cudafix.fixes import load_planners


class Worker:
    def __init__(self, request: Request, folder: Path, alive: int, *listeners: Emit) -> None:
        self._request = request
        self._folder = folder
        self._alive = alive
        broadcast = Broadcast(folder)
        self.channel = Channel(
            Summarizer(folder).emit,
            broadcast.emit,
            *listeners,
            dry_run=request.dry_run,
            is_watched=lambda: is_watched(folder),
        )
        broadcast.listen(self.channel.deliver)

    def run(self) -> None:
        run_session(self._request, self.channel, load_planners, self._folder)
        os.close(self._alive)


def main() -> None:
    folder = Path.cwd()
    request: Request = decode((folder / "request").read_bytes())
    (folder / "request").unlink()
    os.chdir(request.cwd)
    worker = Worker(request, folder, int(sys.argv[1]))
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: worker.channel.deliver(Quit()))
    for text in unseen_endings():
        worker.channel.emit(Notice(text))
    worker.run()


if __name__ == "__main__":
    main()
