import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import tomli
from lab.index import serve

ROOT = Path(__file__).parents[2]


@pytest.mark.real
def test_new_releases_are_read_from_their_wheels(tmp_path):
    table = Path(shutil.copy(ROOT / "core/data/releases.toml", tmp_path))
    before = tomli.loads(table.read_text())
    with serve(tmp_path / "index") as index:
        index.publish("torch", "9.0.0", requires=["triton~=9.1.0", "cuda-toolkit[cublas]==19.0.1"])
        index.publish("torchvision", "1.0.0", requires=["torch==9.0.0"])
        index.publish("torchvision", "1.1.0", requires=["torch==9.1.0"])
        index.publish("torchaudio", "9.0.0")
        binary = {"bitsandbytes/libbitsandbytes_cuda190.so": ""}
        index.publish("bitsandbytes", "9.0", binary, ["torch>=3", 'scipy; extra == "test"'])
        done = subprocess.run(
            [sys.executable, ROOT / ".ci/refresh_tables.py", table],
            env={**os.environ, **index.variables},
            capture_output=True,
            text=True,
        )
    assert "added torch 9.0.0: describe its series" in done.stdout, done.stderr
    after = tomli.loads(table.read_text())
    *old, torch = after["torch"]
    assert old == before["torch"]
    assert (torch["torchvision"], torch["triton"]) == ("1.0.0", "~=9.1.0")
    assert torch["cuda_toolkit"] == "19.0.1"
    assert after["bitsandbytes"][-1]["cuda"] == [190]
    assert after["bound"] == before["bound"]
