"""Add newly published releases to core/data/releases.toml, through your own pip settings.

It downloads one wheel for each new release. Architectures, drivers and compilers are not in
package metadata: it says when torch.toml needs a row written by hand.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import zipfile
from dataclasses import dataclass
from datetime import date
from functools import cache
from pathlib import Path

import tomli
from packaging.metadata import parse_email
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

TABLES = Path(__file__).parents[1] / "core" / "data"
PLATFORMS = [
    "--platform=manylinux2014_x86_64",
    *(f"--platform=manylinux_2_{minor}_x86_64" for minor in range(17, 40)),
]

Row = dict[str, str | list[str] | list[int]]


@dataclass(frozen=True)
class Wheel:
    requires: dict[str, SpecifierSet]
    python: str
    members: list[str]
    built_for: str


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", nargs="?", type=Path, default=TABLES / "releases.toml")
    path = parser.parse_args().table
    text = path.read_text(encoding="utf-8")
    table = tomli.loads(text)
    pythons = candidate_pythons(table["torch"][-1]["pythons"])
    for name in ("torch", "bitsandbytes", "xformers", "vllm"):
        known = Version((table | table["bound"])[name][-1]["version"])
        for version in sorted(each for each in versions(name, pythons[0]) if each > known):
            row = row_for(name, version, pythons)
            text = with_row(text, name, row)
            print(f"added {name} {version}{reminder(name, version)}")
    text = re.sub(r'(?m)^checked_on = ".*"', f'checked_on = "{date.today()}"', text)
    path.write_text(text, encoding="utf-8")


def candidate_pythons(latest: list[str]) -> list[str]:
    """Those of torch's latest release and the next Python, one that most projects serve first."""
    following = f"3.{Version(latest[-1].rstrip('t')).minor + 1}"
    return list(dict.fromkeys([latest[len(latest) // 3], *latest, following, f"{following}t"]))


def row_for(name: str, version: Version, pythons: list[str]) -> Row:
    wheel = download(name, version, pythons[0])
    row: Row = {"version": str(version)}
    if name == "torch":
        served = [python for python in pythons if version in versions(name, python)]
        row["pythons"] = sorted(served, key=lambda python: (Version(python.rstrip("t")), python))
        for companion in ("torchvision", "torchaudio"):
            row[companion] = newest_beside(companion, version, pythons[0])
        row["triton"] = str(wheel.requires.get("triton", ""))
        row["cuda_toolkit"] = str(wheel.requires.get("cuda-toolkit", "")).lstrip("=")
        return row
    row["torch"] = str(wheel.requires.get("torch", ""))
    if name == "bitsandbytes":
        binaries = re.findall(r"libbitsandbytes_cuda(\d+)\.so", " ".join(wheel.members))
        row |= {"python": wheel.python, "cuda": sorted(map(int, binaries))}
    if "mslk" in wheel.requires:
        row["kernels_in"] = "mslk"
    return row | ({"built_for": wheel.built_for} if wheel.built_for else {})


def newest_beside(companion: str, torch: Version, python: str) -> str:
    for version in sorted(versions(companion, python), reverse=True)[:5]:
        if torch in download(companion, version, python).requires.get("torch", SpecifierSet()):
            return str(version)
    sys.exit(f"No recent {companion} accepts torch {torch}: try again once one is published.")


def reminder(name: str, version: Version) -> str:
    series = tomli.loads((TABLES / "torch.toml").read_text(encoding="utf-8"))["series"]
    described = f"{version.major}.{version.minor}" in {row["series"] for row in series}
    return "" if name != "torch" or described else ": describe its series in torch.toml"


def with_row(text: str, name: str, row: Row) -> str:
    end = text.index("\n]\n", text.index(f"\n{name} = [\n"))
    cells = ", ".join(f"{key} = {json.dumps(value)}" for key, value in row.items())
    return f"{text[:end]}\n  {{ {cells} }},{text[end:]}"


@cache
def versions(name: str, python: str) -> frozenset[Version]:
    done = pip(python, "index", "versions", name)
    listed = re.search(r"Available versions: (.*)", done.stdout)
    if not listed and ("No matching distribution" not in done.stderr or "Retrying" in done.stderr):
        sys.exit(f"pip could not list {name}:\n{done.stderr}")
    found = map(Version, listed[1].split(", ") if listed else ())
    return frozenset(version for version in found if not version.local)


@cache
def download(name: str, version: Version, python: str) -> Wheel:
    with tempfile.TemporaryDirectory() as folder:
        done = pip(python, "download", "--no-deps", f"--dest={folder}", f"{name}==={version}")
        if done.returncode:
            sys.exit(f"pip could not download {name} {version}:\n{done.stderr}")
        with zipfile.ZipFile(next(Path(folder).glob("*.whl"))) as archive:
            return read_wheel(archive)


def read_wheel(archive: zipfile.ZipFile) -> Wheel:
    members = archive.namelist()
    own = next(each for each in members if re.fullmatch(r"[^/]+\.dist-info/METADATA", each))
    metadata, _ = parse_email(archive.read(own))
    linux = {"extra": "", "platform_system": "Linux", "platform_machine": "x86_64"}
    requires = {
        requirement.name: requirement.specifier
        for requirement in map(Requirement, metadata.get("requires_dist", []))
        if requirement.marker is None or requirement.marker.evaluate(linux)
    }
    build = "xformers/cpp_lib.json"
    built_for = json.loads(archive.read(build))["version"]["torch"] if build in members else ""
    return Wheel(requires, metadata.get("requires_python", ""), members, built_for)


def pip(python: str, *arguments: str) -> subprocess.CompletedProcess[str]:
    target = [f"--python-version={python.rstrip('t')}", f"--abi=cp{python.replace('.', '')}"]
    command = [sys.executable, "-m", "pip", *arguments, "--only-binary=:all:", *target, *PLATFORMS]
    return subprocess.run(command, capture_output=True, text=True)


if __name__ == "__main__":
    main()
