"""Carrying out each kind of step."""

import contextlib
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from cudafix.core.changes import package_changes, saved_variables, workspace
from cudafix.core.changes.risk import why_never_run
from cudafix.core.changes.run_log import RunLog
from cudafix.core.changes.step_command import CommandFailed, StepRunner
from cudafix.core.changes.undo.entry import Difference
from cudafix.core.changes.undo.forecast import Forecast, forecast_install
from cudafix.core.changes.undo.reversible import reversible
from cudafix.core.changes.undo.scope import scope_of_environment, scope_of_files
from cudafix.core.model.errors import StepFailed
from cudafix.core.model.outcome import StepResult, StepStatus
from cudafix.core.model.plan import (
    CHECK_CANNOT_RUN,
    ChangeCommand,
    Check,
    ClearCache,
    EditVariables,
    Install,
    MakeLinks,
    Manual,
    Prepare,
    Step,
    WriteFile,
)
from cudafix.core.model.snapshot import Target
from cudafix.core.system import files
from cudafix.core.system.folders import cache_folder, make_private, state_folder

_DONE = StepResult(StepStatus.DONE)


@dataclass(frozen=True)
class Performer:
    log: RunLog
    target: Target
    runner: StepRunner

    def perform(self, step: Step) -> StepResult:
        """Raises StepFailed or OSError. What the step changed by then can be rolled back."""
        runner = self.runner
        if reason := why_never_run(step, self.target, runner.environ, cache_folder(), runner.cwd):
            raise StepFailed(f"cudafix does not run this step: {reason}")
        match step:
            case Install():
                return self._install(step)
            case Check():
                return self._check(step)
            case Prepare():
                with workspace.filling(step, self.runner.control):
                    self.runner.run(step.argv, step.variables, step.cwd, step.timeout)
            case EditVariables():
                self._edit_variables(step)
            case WriteFile():
                self._write_file(step)
            case MakeLinks():
                self._make_links(step)
            case ClearCache():
                self._clear_cache(step)
            case ChangeCommand() | Manual():
                pass
        return _DONE

    def _install(self, step: Install) -> StepResult:
        folder = self.target.install_folder or self.target.prefix
        if not os.access(files.nearest_existing(folder), os.W_OK):
            raise StepFailed(f"{folder} is read-only")
        scope = scope_of_environment(self.target, step.cwd or self.runner.cwd, step.also_changes)
        forecast = forecast_install(step, self.target, self.runner.environ)
        self.runner.say("Setting the current files aside for undo")
        with reversible(self.log, scope, forecast, self.runner.control) as differences:
            self.runner.run(step.argv, step.variables, step.cwd)
        return StepResult(StepStatus.DONE, changes=package_changes.actual_changes(differences))

    def _check(self, step: Check) -> StepResult:
        try:
            self.runner.run(step.argv, step.variables, timeout=step.timeout)
        except CommandFailed as failure:
            if failure.exit_status != CHECK_CANNOT_RUN:
                raise
            return StepResult(StepStatus.NOT_RUN, reason=str(failure))
        return _DONE

    def _edit_variables(self, step: EditVariables) -> None:
        contents = saved_variables.files_after(self.target, step.edits, self.runner.environ)
        with self._changing(contents):
            for path, (content, mode) in contents.items():
                _make_parent(path)
                files.write_whole(path, content, mode)

    def _write_file(self, step: WriteFile) -> None:
        path = self.runner.cwd / step.path
        if step.before is not None:
            path = path.resolve()  # an edit belongs in the file that a link leads to
            if not path.is_file() or os.fsdecode(path.read_bytes()) != step.before:
                raise StepFailed(f"{path} has changed since this edit was planned")
        mode = path.stat().st_mode & 0o777 if path.exists() else 0o644
        with self._changing([path]):
            _make_parent(path)
            files.write_whole(path, os.fsencode(step.content), mode | 0o111 * step.executable)

    def _make_links(self, step: MakeLinks) -> None:
        links = {self.runner.cwd / link: destination for link, destination in step.links}
        # A link below another new link has no real place, to be recorded, until that one is made.
        while links:
            ready = [link for link in links if not links.keys() & link.parents]
            with self._changing(ready):
                for link in ready:
                    _make_parent(link)
                    files.write_link(link, links.pop(link))

    def _clear_cache(self, step: ClearCache) -> None:
        for path in step.paths:
            files.remove(path)
        if step.argv:
            with contextlib.suppress(CommandFailed):  # as pip does where it has no cache
                self.runner.run(step.argv, {})

    def _changing(
        self, paths: Iterable[Path]
    ) -> contextlib.AbstractContextManager[list[Difference]]:
        return reversible(self.log, scope_of_files(paths), Forecast())


def _make_parent(path: Path) -> None:
    if path.is_relative_to(cache_folder()) or path.is_relative_to(state_folder()):
        make_private(path.parent)
    else:
        path.parent.mkdir(parents=True, exist_ok=True)
