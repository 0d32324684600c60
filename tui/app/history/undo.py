"""Asks before a run is undone: the one chosen in the history, or else this one."""

from cudafix.core.model.events import Intent
from cudafix.tui.app.dialogs.choice import ChoiceDialog
from cudafix.tui.app.dialogs.questions import confirm_undo
from cudafix.tui.app.display import Display
from cudafix.tui.app.fix.result import changed_rows
from cudafix.tui.app.history.rows import run_rows
from cudafix.tui.app.history.view import HistoryView


def undo_question(screen: Display) -> ChoiceDialog[Intent | None] | None:
    view, report = screen.stage.view, screen.state.report
    if isinstance(view, HistoryView):
        run = view.chosen
        if run and run.can_undo:
            return confirm_undo(run.id, list(run_rows(run)))
        screen.tell(
            f"That run is {run.state.value}: nothing to undo." if run else "No run to undo."
        )
    elif report:
        changes = changed_rows([attempt for attempt in report.attempts if attempt.status.kept])
        return confirm_undo(report.run_id, list(changes))
    return None
