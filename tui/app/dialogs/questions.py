"""The questions that the app asks before something is lost or put back."""

from cudafix.core.model.events import Cancel, ChooseRecovery, Intent, Quit, Recover, Undo
from cudafix.tui.app.dialogs.choice import Choice, ChoiceDialog
from cudafix.tui.app.drawing.rows import Row


def quit_during_work() -> ChoiceDialog[bool]:
    """Answers whether to end the run."""
    return ChoiceDialog(
        "A fix is under way",
        [Row("The steps that you approved can go on without this terminal.")],
        Choice("l", "Leave it running", False, "cudafix comes back to it"),
        Choice("c", "Cancel it", True, "and put everything back"),
    )


def confirm_cancel() -> ChoiceDialog[Intent | None]:
    return ChoiceDialog[Intent | None](
        "Cancel this fix?",
        [Row("The running step is stopped, and what the fix changed is put back.")],
        Choice("y", "Cancel and roll back", Cancel()),
        Choice("n", "Let it run", None),
    )


def confirm_undo(run_id: str, about: list[Row]) -> ChoiceDialog[Intent | None]:
    return ChoiceDialog[Intent | None](
        "Undo this run?",
        about,
        Choice("y", "Put everything back", Undo(run_id), "needs no network"),
        Choice("n", "Keep the changes", None),
    )


def recovery(question: ChooseRecovery) -> ChoiceDialog[Intent]:
    return ChoiceDialog[Intent](
        "An earlier run was interrupted",
        [Row(question.description)],
        Choice("r", "Roll it back", Recover(finish=False), "to how things were before"),
        Choice("f", "Finish it", Recover(finish=True)),
        Choice("q", "Quit", Quit(), "and decide later"),
    )
