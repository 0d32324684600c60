"""`check --deep`: import the stack in a child process, run kernels, and diagnose what it prints."""

import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from cudafix.core.diagnosis.causes import make_finding
from cudafix.core.diagnosis.diagnose import diagnose
from cudafix.core.model.fact import known
from cudafix.core.model.finding import NO_CAUSE, Finding
from cudafix.core.model.outcome import LogFile
from cudafix.core.model.snapshot import Snapshot
from cudafix.core.system.process import Captured, capture

_SECONDS = 300  # a first import from a cluster's shared disk takes minutes
_NORMAL_WITHOUT_GPU = ("driver-missing", "container-gpu-missing")

# For the target's Python, which may be 3.8. Arguments: gpu or no-gpu, then modules.
_PROGRAM = """
import faulthandler, importlib, sys
faulthandler.enable()
modules = {name: importlib.import_module(name) for name in sys.argv[2:]}
torch = modules.get("torch")
if torch and "numpy" in modules:
    torch.ones(1).numpy()
if torch and sys.argv[1] == "gpu":
    for index in range(max(torch.cuda.device_count(), 1)):
        ones = torch.ones(1, 1, 8, 8, device=f"cuda:{index}")
        total = torch.nn.functional.conv2d(ones @ ones, ones).item()
        assert total == 512, f"GPU {index} computed {total} in place of 512"
"""


def check_deeply(snapshot: Snapshot, environ: Mapping[str, str]) -> tuple[Finding, ...]:
    target, modules = known(snapshot.target), _stack(snapshot)
    if target is None or not modules:
        return ()
    on_gpu = _has_usable_gpu(snapshot)
    argv = (target.python, "-B", "-c", _PROGRAM, "gpu" if on_gpu else "no-gpu", *modules)
    # An empty folder, so that no checkout in the user's own is imported in a package's place.
    with tempfile.TemporaryDirectory(prefix="cudafix-") as folder:
        result = capture(argv, environ, _SECONDS, Path(folder))
        findings = _diagnose(result, snapshot, Path(folder, "output"))
    return tuple(each for each in findings if on_gpu or each.cause not in _NORMAL_WITHOUT_GPU)


def _stack(snapshot: Snapshot) -> list[str]:
    if not known(snapshot.torch):
        return []
    modules = ["torch", *(companion.name for companion in snapshot.companions)]
    modules += [name for name in ("numpy", "bitsandbytes") if name in snapshot.packages]
    importable = (each for each in snapshot.extensions if ".cpython-" in each.path.name)
    modules += [each.module for each in importable if each.module.isidentifier()]
    return list(dict.fromkeys(modules))


def _has_usable_gpu(snapshot: Snapshot) -> bool:
    hardware, torch = snapshot.hardware, known(snapshot.torch)
    is_real = bool(hardware.gpus) and not hardware.assumed and isinstance(hardware.libcuda, Path)
    return is_real and torch is not None and known(torch.cuda) is not None


def _diagnose(result: Captured, snapshot: Snapshot, log: Path) -> list[Finding]:
    output = (result.stdout + result.stderr).strip()
    unexplained = f"Importing the stack failed: {result.problem or f'status {result.status}'}"
    if result.status is None or not output:
        return [] if result.status == 0 else [make_finding("cause-not-in-log", unexplained)]
    log.write_text(output + "\n", encoding="utf-8", errors="replace")
    logs = [LogFile("the deep check", log)]
    findings = diagnose(logs, snapshot, result.status, lambda event: None).open_findings
    return [_standing_alone(f) for f in findings if result.status or f.cause not in NO_CAUSE]


def _standing_alone(finding: Finding) -> Finding:
    """The output is not kept, so its root line moves into the explanation."""
    if not finding.evidence:
        return finding
    explanation = f"{finding.explanation} Python said: {finding.evidence[0].text.strip()}"
    return replace(finding, explanation=explanation, evidence=())
