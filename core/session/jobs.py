"""A command that submits a batch job: waiting for the job, and finding what it printed."""

import glob
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from fnmatch import fnmatch
from pathlib import Path

from cudafix.core.installers.arguments import option
from cudafix.core.model.command import Command
from cudafix.core.model.plan import Argv
from cudafix.core.system.reading import names_in, read_text

_JOB_ID = re.compile(r"^(?:Submitted batch job )?(\d+)(?:;\S+| on cluster \S+)?\s*$", re.MULTILINE)
_DIRECTIVE = re.compile(r"^#SBATCH[ \t]+(.*)", re.MULTILINE)
_PLACEHOLDER = re.compile(r"%\d*([A-Za-z])")
_SCRIPT_ENDINGS = (".sh", ".sbatch", ".slurm", ".job", ".batch")


def submits(command: Command) -> bool:
    """srun asks for an allocation only where it has none."""
    allocates = "srun" in command.programs and "SLURM_JOB_ID" not in command.environ
    return bool(command.scheduler) or allocates or "salloc" in command.programs


def waiting(argv: Argv) -> Argv | None:
    """The submission, made to end when its job does. None where it is not sbatch itself."""
    names = [os.path.basename(word) for word in argv]
    if "sbatch" not in names:
        return None
    after = names.index("sbatch") + 1
    return argv if {"--wait", "-W"} & {*argv} else (*argv[:after], "--wait", *argv[after:])


def job_id(submission_output: Path) -> str:
    found = _JOB_ID.search(read_text(submission_output, 1 << 16))
    return found[1] if found else ""


def job_outputs(command: Command, job: str, since: float) -> list[Path]:
    script = read_text(command.scripts[0]) if command.scripts else ""
    files = {
        Path(name)
        for pattern in _output_patterns(script, command.argv, command.cwd, job)
        for name in glob.glob(pattern)
    }
    # A minute is allowed for a file server's clock.
    fresh = (file for file in files if file.is_file() and file.stat().st_mtime > since - 60)
    return sorted(file for file in fresh if file.stat().st_size)


def scripts_that_write(log: Path, cwd: Path) -> list[Path]:
    """The job scripts nearby whose output file would have this name."""
    nearby = {folder / name for folder in (cwd, log.parent) for name in names_in(folder)}
    scripts = {file: read_text(file, 1 << 16) for file in nearby if file.suffix in _SCRIPT_ENDINGS}
    return sorted(
        file
        for file, text in scripts.items()
        if _DIRECTIVE.search(text)
        and any(fnmatch(str(log), each) for each in _output_patterns(text, (), cwd, "[0-9]*"))
    )


def _output_patterns(script: str, argv: Sequence[str], cwd: Path, job: str) -> Iterator[str]:
    """Options on the command line overrule the script's."""
    try:
        lines = tuple(w for line in _DIRECTIVE.findall(script) for w in shlex.split(line, True))
    except ValueError:
        lines = ()

    def stated(*names: str) -> str:
        return option(tuple(argv), *names) or option(lines, *names) or ""

    folder = cwd / stated("--chdir", "-D")
    default = "slurm-%A_%a.out" if stated("--array", "-a") else "slurm-%j.out"
    for name in filter(None, (stated("--output", "-o") or default, stated("--error", "-e"))):
        pattern = glob.escape(os.path.normpath(folder / name))
        yield _PLACEHOLDER.sub(lambda found: job if found[1] in "jA" else "*", pattern)
