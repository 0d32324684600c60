"""`cudafix check -- CMD`: would this build work here?"""

from argparse import Namespace
from pathlib import Path

from cudafix.core.changes.risk import assess
from cudafix.core.model.errors import ExitStatus
from cudafix.core.model.events import Ended
from cudafix.core.model.outcome import Problem, Report, Verdict
from cudafix.core.model.request import Request
from cudafix.core.session.observation import new_faults
from cudafix.core.session.observe import Observer
from cudafix.core.session.planning import plan_for
from cudafix.core.session.situation import Situation
from cudafix.core.system.folders import cache_folder
from cudafix.fixes.builds.predict import predict_build
from cudafix.fixes.registry import PLANNERS
from cudafix.tui.commands.repair import conclude


def predict(request: Request, options: Namespace) -> int:
    seen = Observer(request, Path(), lambda event: None).look_at_machine()
    snapshot, cache = seen.snapshot, cache_folder()
    prediction = predict_build(snapshot, request.command, request.cwd, cache, request.sources)
    fixes = (assess(prediction.plan, snapshot, cwd=request.cwd),) if prediction.plan else ()
    problems = [Problem(finding, fixes) for finding in prediction.problems]
    for fault in new_faults(seen.machine_findings, prediction.problems):
        situation = Situation(fault, snapshot, cache, request.cwd, sources=request.sources)
        problems.append(plan_for(situation, PLANNERS))
    report = Report(
        Verdict.FAILING if problems else Verdict.HEALTHY,
        tuple(problems),
        snapshot=snapshot,
        command=request.command,
        notes=prediction.notes,
        prebuilt_wheel_fits=prediction.prebuilt,
    )
    status = ExitStatus.PROBLEM_REMAINS if problems else ExitStatus.OK
    return conclude(Ended(status, report), options, one_line=True)
