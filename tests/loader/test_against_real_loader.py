"""The model and glibc's loader are given the same generated libraries, and must agree."""

import os
import random
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from lab.libraries import build_library, needs_gcc

from cudafix.core.loader.failures import (
    DamagedLibrary,
    MissingLibrary,
    MissingSymbol,
    MissingVersion,
)
from cudafix.core.loader.program import start_program
from cudafix.core.loader.search import Route
from cudafix.core.loader.system import read_cache
from cudafix.core.model.fact import known

pytestmark = needs_gcc

LAYOUTS = int(os.environ.get("CUDAFIX_LOADER_LAYOUTS", 300))
FOLDERS = ("a", "b", "c", "d")
NAMES = tuple(f"libgen{number}.so.1" for number in range(5))
BUILDS_OF_EACH = 8


def _search_path(chance):
    folders = [f"$ORIGIN/../{name}" for name in FOLDERS] + ["$ORIGIN", "${ORIGIN}/../none"]
    kind = chance.choice(["rpath", "runpath", None])
    return {kind: chance.sample(folders, chance.randint(1, 3))} if kind else {}


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    """Several builds of each name. They differ in what they need, where they look and in age."""
    folder, chance = tmp_path_factory.mktemp("pool"), random.Random(0)
    builds = {}
    for number in reversed(range(len(NAMES))):
        later = range(number + 1, len(NAMES))
        builds[NAMES[number]] = []
        for copy in range(BUILDS_OF_EACH):
            needs = chance.sample(later, min(len(later), chance.randint(0, 2)))
            calls = [f"{chance.choice(['old', 'new'])}{need}" for need in needs]
            if later and copy == 3:  # counts on a library that it does not name
                calls.append(f"old{later[0]}")
            library = build_library(
                folder / str(copy) / NAMES[number],
                defines=[f"old{number}", *([f"new{number}"] if copy != 1 else [])],
                calls=sorted(set(calls)),
                links=[builds[NAMES[need]][0] for need in needs],
                version="OLD" if copy == 2 else "NEW",
                options=[f"-Wl,--hash-style={chance.choice(['gnu', 'sysv'])}"],
                **_search_path(chance),
            )
            builds[NAMES[number]].append(library)
    programs = []
    for tags in ("", "--disable-new-dtags", "--enable-new-dtags"):
        programs.append(folder / f"opener{len(programs)}")
        search = [f"-Wl,{tags},-rpath,$ORIGIN/d"] if tags else []
        source = Path(__file__).with_name("opener.c")
        subprocess.run(["gcc", source, "-o", programs[-1], *search, "-ldl"], check=True)
    return builds, programs


def lay_out(root, pool, chance):
    builds, programs = pool
    files = []
    for folder in FOLDERS:
        (root / folder).mkdir(parents=True)
        for name in NAMES:
            file, build, luck = root / folder / name, chance.choice(builds[name]), chance.random()
            if luck < 0.5:
                files.append(shutil.copy(build, file))
            elif luck < 0.6:
                file.symlink_to(build)
            elif luck < 0.63:
                file.write_text("GROUP ( a linker script, which the loader cannot use )" * 2)
            elif luck < 0.68:
                file.write_bytes(b"\x7fELF\x01" + build.read_bytes()[5:])
    entries = [*(str(root / name) for name in FOLDERS), "", "../b", "$ORIGIN/c"]
    variables = {"LD_LIBRARY_PATH": ":".join(chance.sample(entries, chance.randint(0, 3)))}
    if chance.random() < 0.2:
        variables["LD_PRELOAD"] = str(chance.choice([*builds[NAMES[-1]], root / "absent.so"]))
    opens = [
        (chance.random() < 0.4, str(chance.choice(files if chance.random() < 0.7 else NAMES)))
        for _ in range(3)
    ]
    return shutil.copy(chance.choice(programs), root / "opener"), variables, opens


def really(program, variables, opens):
    arguments = [("G" if globally else "L") + name for globally, name in opens]
    output = subprocess.check_output(
        [program, *arguments], env=variables, text=True, stderr=subprocess.DEVNULL
    )
    lines = [line.split(" ", 1) for line in output.splitlines()]
    loaded = {os.path.realpath(f) for kind, f in lines if kind == "loaded" and os.path.isfile(f)}
    return [text for kind, text in lines if kind == "result"], loaded


def explains(failure, message):
    match failure:
        case MissingLibrary(name=name):
            return message.startswith((f"{name}: cannot open shared", f"{name}: wrong ELF class"))
        case DamagedLibrary(name=name):
            return message.endswith(f"{name}: invalid ELF header")
        case MissingVersion(version=version, provider=provider):
            return f"{provider.elf.soname}: version `{version}' not found" in message
        case MissingSymbol(needed_by=library, symbol=symbol):
            return f"{library.elf.soname}: undefined symbol: {symbol.name}" in message


def test_the_model_agrees_with_the_real_loader(pool, tmp_path, monkeypatch):
    seen = Counter()
    for seed in range(LAYOUTS):
        root = tmp_path / str(seed)
        executable, variables, opens = lay_out(root, pool, random.Random(seed))
        monkeypatch.chdir(root / "a")
        messages, loaded = really(executable, variables, opens)

        program = start_program(executable, variables)
        for (globally, name), message in zip(opens, messages, strict=True):
            failures = program.open(name, globally=globally).failures
            assert (message == "ok") == (not failures), (seed, message, failures)
            assert not failures or any(explains(each, message) for each in failures), seed
            seen.update(type(failure) for failure in failures)
        modelled = {os.path.realpath(library.found.file) for library in program.loaded}
        assert modelled - {os.path.realpath(executable)} == loaded, seed
        seen.update(library.found.route for library in program.loaded)
        shutil.rmtree(root)

    assert set(seen) >= {MissingLibrary, DamagedLibrary, MissingVersion, MissingSymbol}
    assert set(seen) >= {Route.RPATH, Route.LIBRARY_PATH, Route.RUNPATH, Route.PRELOAD}


def test_the_cache_reads_as_ldconfig_lists_it():
    ldconfig = shutil.which("ldconfig", path="/sbin:/usr/sbin")
    if not ldconfig or not os.path.exists("/etc/ld.so.cache"):
        pytest.skip("this system has no ld.so.cache")
    listed = {}
    for line in subprocess.check_output([ldconfig, "-p"], text=True).splitlines():
        if "64" in line.partition("(")[2].partition(")")[0] and "hwcap" not in line:
            listed.setdefault(line.split()[0], line.split(" => ")[1])
    assert read_cache(Path("/etc/ld.so.cache")) == listed


def test_a_damaged_cache_is_ignored(tmp_path):
    (tmp_path / "cache").write_bytes(b"glibc-ld.so.cache1.1" + b"\xff" * 99)
    assert read_cache(tmp_path / "cache") == {}


def test_nothing_is_claimed_about_a_program_that_is_a_script(tmp_path):
    (tmp_path / "python").write_text(f'#!/bin/sh\nexec {sys.executable} "$@"\n' + "#" * 99)
    assert known(start_program(tmp_path / "python", {})) is None
