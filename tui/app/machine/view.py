"""The machine on one page, under the box that asks for a command."""

from textual.app import ComposeResult
from textual.containers import Container
from textual.widget import Widget

from cudafix.tui.app.drawing.pane import SCROLL_KEYS, TextPane, View
from cudafix.tui.app.machine.gpus import GpusPane
from cudafix.tui.app.machine.libraries import LibrariesPane
from cudafix.tui.app.machine.stack import StackPane
from cudafix.tui.app.machine.toolchain import build_tool_rows, cuda_version_rows, environment_rows
from cudafix.tui.app.start.launcher import Launcher
from cudafix.tui.app.state import State

_ABOUT_VERSIONS = (
    'Three different things are called "the CUDA version", and they need not be equal.\n'
    "To run, torch's major version must not be above the driver's. To build an extension, the "
    "toolkit's major version must be torch's."
)
_ABOUT_TOOLS = (
    "Every CUDA toolkit and compiler that was found. ● marks those that a build would use."
)
_ABOUT_ENVIRONMENT = "The Python environment being examined, and the variables that affect CUDA."


class _Page(Container):
    BINDINGS = [*SCROLL_KEYS]


class MachineView(View):
    def compose(self) -> ComposeResult:
        self.launcher = Launcher()
        self._gpus, self._stack, self._libraries = GpusPane(), StackPane(), LibrariesPane()
        self._versions = TextPane("The three CUDA versions", _ABOUT_VERSIONS)
        self._tools = TextPane("Toolkits and compilers", _ABOUT_TOOLS)
        self._environment = TextPane("Environment", _ABOUT_ENVIRONMENT)
        yield self.launcher
        yield _Page(
            Container(self._stack, self._gpus, self._versions, self._tools, classes="column"),
            Container(self._libraries, self._environment, classes="column"),
            id="page",
        )

    def draw(self, state: State) -> None:
        for pane in (self.launcher, self._gpus, self._stack, self._libraries):
            pane.draw(state)
        if snapshot := state.snapshot:
            self._versions.show(cuda_version_rows(snapshot))
            self._tools.show(build_tool_rows(snapshot))
            self._environment.show(environment_rows(snapshot))

    def first_focus(self, state: State) -> Widget:
        return self.launcher.box if state.typing else self._stack
