"""What the start-up hook adds to a Python start that wants none of its libraries."""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path[0] = str(Path(__file__).parents[1])

from lab.environments import clone  # noqa: E402

from cudafix.core.changes.saved_variables import files_after  # noqa: E402
from cudafix.core.model.snapshot import Target  # noqa: E402
from cudafix.core.model.variables import Action, VariableEdit  # noqa: E402

PROGRAMS = ("pass", "import json, math, ctypes", "import numpy")


def seconds(python, program):
    start = time.perf_counter()
    subprocess.run([python, "-c", program], env={"OPENBLAS_NUM_THREADS": "1"}, check=True)
    return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    runs = parser.parse_args().runs
    with tempfile.TemporaryDirectory() as name:
        plain, hooked = (clone("cuda13", Path(name, each)) for each in ("plain", "hooked"))
        folders = hooked.site_packages.glob("nvidia/*/lib")
        edits = [VariableEdit("LD_LIBRARY_PATH", Action.PREPEND, str(each)) for each in folders]
        target = Target(hooked.python, hooked.prefix, install_folder=hooked.site_packages)
        for path, (content, _) in files_after(target, edits, {}).items():
            path.unlink(missing_ok=True)  # it may be a hard link to the base's
            path.write_bytes(content)
        for program in PROGRAMS:
            pairs = [[seconds(e.python, program) for e in (plain, hooked)] for _ in range(runs)]
            base = statistics.median(first for first, _ in pairs)
            added = statistics.median(second - first for first, second in pairs)
            print(
                f"{program:28} {base * 1e3:6.1f} ms {added * 1e3:+5.1f} ms {1 + added / base:.2f}x"
            )


if __name__ == "__main__":
    main()
