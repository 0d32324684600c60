"""The questions that the app asks before something is lost or put back."""

from cudafix.core.model.events import (
    Approve,
    ApproveSubmission,
    Cancel,
    ChooseRecovery,
    Intent,
    Keep,
    Quit,
    Recover,
    Undo,
)
from cudafix.tui.app.dialogs.boxes import Choice, ChoiceDialog
from cudafix.tui.app.drawing.rows import Row
from cudafix.tui.app.drawing.text import CODE
from cudafix.tui.app.state import State
from cudafix.tui.output.steps import command_line

_AND_STOP = "and stop the command"


def quit_during_work(state: State) -> ChoiceDialog[tuple[Intent, ...]]:
    """Answers with what to tell the loop before leaving."""
    stop = ("Cancel it", "and put everything back") if state.can_roll_back else ("Stop it", "")
    choices: list[Choice[tuple[Intent, ...]]] = [
        Choice("l", "Leave it running", (), "`cudafix` comes back to it"),
        Choice("c", stop[0], (Quit(),), stop[1] or ("the fix stays" if state.fixing else "")),
    ]
    if state.proving:
        choices.append(Choice("K", "It works: keep the fix", (Keep(), Quit()), _AND_STOP))
    heading = "A fix is under way" if state.can_roll_back else "The command is still running"
    return ChoiceDialog(heading, [Row("It can go on without this terminal.")], *choices)


def confirm_cancel(proving: bool) -> ChoiceDialog[Intent | None]:
    choices: list[Choice[Intent | None]] = [
        Choice("y", "Cancel and roll back", Cancel()),
        Choice("n", "Let it run", None),
    ]
    if proving:
        choices.append(Choice("K", "It works: keep the fix", Keep(), _AND_STOP))
    about = "Cancelling stops what is running, and puts back what the fix changed."
    return ChoiceDialog("Cancel this fix?", [Row(about)], *choices)


def confirm_keep() -> ChoiceDialog[Intent]:
    return ChoiceDialog[Intent](
        "Keep this fix?",
        [Row("It stays in place on your word. You can still undo it later.")],
        Choice("r", "Keep it, and let the command run", Keep(stop=False)),
        Choice("s", "Keep it, and stop the command", Keep()),
    )


def confirm_undo(run_id: str, about: list[Row]) -> ChoiceDialog[Intent | None]:
    return ChoiceDialog[Intent | None](
        "Undo this run?",
        about,
        Choice("y", "Put everything back", Undo(run_id), "needs no network"),
        Choice("n", "Keep the changes", None),
    )


def loops_question(question: ChooseRecovery | ApproveSubmission) -> ChoiceDialog[Intent]:
    if isinstance(question, ApproveSubmission):
        return ChoiceDialog[Intent](
            "Submit this job?",
            [Row((command_line(question.argv), CODE)), Row("It uses your allocation.")],
            Choice("y", "Submit it", Approve(), "and wait for its output"),
            Choice("n", "Do not submit it", Cancel()),
        )
    return ChoiceDialog[Intent](
        "An earlier run was interrupted",
        [Row(question.description)],
        Choice("r", "Roll it back", Recover(finish=False), "to how things were before"),
        Choice("f", "Finish it", Recover(finish=True)),
        Choice("q", "Quit", Quit(), "and decide later"),
    )
