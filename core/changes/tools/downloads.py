"""Downloads that no installer of the user's makes: from a release page, and from conda-forge."""

import asyncio
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from string import Template
from typing import Any
from urllib.parse import urlsplit

from cudafix.core.model.errors import StepFailed
from cudafix.core.model.units import human_size
from cudafix.core.system.folders import cache_folder, home_folder
from cudafix.core.system.reading import read_text

_TIMEOUT_SECONDS = 8
_RETRIES = 3
_BUSY = (403, 429, 500, 502, 503, 504)  # GitHub also answers 403 to too many requests
_BLOCK = 8 << 20
# A later one overrules an earlier.
_CONDARC_FILES = (
    "/etc/conda/.condarc",
    "$MAMBA_ROOT_PREFIX/.condarc",
    "$CONDA_EXE/../../.condarc",
    "$HOME/.config/conda/.condarc",
    "$HOME/.conda/.condarc",
    "$HOME/.condarc",
    "$HOME/.mambarc",
    "$CONDA_PREFIX/.condarc",
    "$CONDARC",
)


def download(file: Path, urls: Sequence[str]) -> None:
    """Download the first URL that exists to FILE."""
    import requests
    from requests.adapters import HTTPAdapter, Retry

    retry = Retry(
        connect=0,
        read=0,
        status=_RETRIES,
        status_forcelist=_BUSY,
        backoff_factor=0.5,
        raise_on_status=False,
        respect_retry_after_header=False,  # it may ask for an hour
    )
    session, host = requests.Session(), urlsplit(urls[0]).hostname
    for scheme in ("http://", "https://"):
        session.mount(scheme, HTTPAdapter(max_retries=retry))
    try:
        for url in urls:
            response = session.get(url, stream=True, timeout=_TIMEOUT_SECONDS)
            if response.status_code == 404:
                print(f"Not there: {url.rpartition('/')[2]}")
                continue
            if not response.ok:
                answer = f"{response.status_code} {response.reason}"
                raise StepFailed(f"{host} answers {answer}. The file may exist: try again later")
            total = human_size(int(response.headers.get("Content-Length", 0)))
            with open(file, "wb") as output:
                for block in response.iter_content(_BLOCK):
                    output.write(block)
                    print(f"\r{human_size(output.tell())} of {total}", end="", flush=True)
            print()
            return
    except requests.RequestException as error:
        print(error)
        raise StepFailed(f"the connection to {host} failed") from error
    raise StepFailed(f"{host} does not have {urls[0].rpartition('/')[2]}")


def conda_forge(prefix: Path, packages: Sequence[str]) -> None:
    """Install packages from conda-forge in PREFIX. No conda is needed."""
    try:
        asyncio.run(_install(prefix, packages))
    except Exception as error:  # rattler's errors share no class
        print(error)
        reason = str(error).partition("\n")[0]
        raise StepFailed(f"conda-forge could not supply {' '.join(packages)}: {reason}") from error
    # rattler's threads can outlive its work, and then crash Python as it shuts down.
    sys.stdout.flush()
    os._exit(0)


def conda_forge_channel(environ: Mapping[str, str]) -> str:
    """Its address, or that of the mirror which the user's own conda would use."""
    import yaml

    settings: dict[str, Any] = {}
    home = str(home_folder(environ))
    for name in _CONDARC_FILES:
        path = Template(name).safe_substitute(environ, HOME=home)
        loaded = yaml.safe_load(read_text(Path(os.path.normpath(path))))
        settings |= loaded if isinstance(loaded, dict) else {}
    listed = (each.rstrip("/") for each in map(str, settings.get("channels") or ()))
    by_address = [each for each in listed if each.endswith("/conda-forge") and "://" in each]
    host = (settings.get("custom_channels") or {}).get("conda-forge")
    host = host or environ.get("CONDA_CHANNEL_ALIAS") or settings.get("channel_alias")
    return f"{host.rstrip('/')}/conda-forge" if host else next(iter(by_address), "conda-forge")


async def _install(prefix: Path, packages: Sequence[str]) -> None:
    from rattler import Gateway, VirtualPackage, install, solve

    cache = cache_folder() / "conda-forge"
    print("Reading conda-forge's index", flush=True)
    records = await solve(
        [conda_forge_channel(os.environ)],
        packages,
        gateway=Gateway(cache / "index"),
        virtual_packages=VirtualPackage.detect(),
    )
    size = human_size(sum(record.size or 0 for record in records))
    print(f"Downloading {len(records)} packages, {size}", flush=True)
    await install(records, prefix, cache / "packages", execute_link_scripts=False)
