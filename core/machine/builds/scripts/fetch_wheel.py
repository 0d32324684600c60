"""Download the first of several URLs that exists, giving up soon on a host that is silent.

Usage: fetch_wheel.py FILE URL [URL ...]
"""

from __future__ import annotations

import sys
import urllib.error
import urllib.request

PATIENCE_SECONDS = 8
BLOCK = 8 << 20


def fetch(url: str, path: str) -> None:
    with urllib.request.urlopen(url, timeout=PATIENCE_SECONDS) as response:
        total = int(response.headers.get("Content-Length", 0))
        with open(path, "wb") as file:
            while block := response.read(BLOCK):
                file.write(block)
                print(f"\r{file.tell() >> 20} of {total >> 20} MB", end="", flush=True)
            print()
            if file.tell() < total:
                raise OSError("the download was cut short")


def fetch_first(path: str, urls: list[str]) -> None:
    for url in urls:
        try:
            return fetch(url, path)
        except urllib.error.HTTPError as error:
            print(f"{url.rpartition('/')[2]}: {error}")
        except OSError as error:
            sys.exit(f"The release page cannot be reached: {error}")
    sys.exit("This release has no prebuilt wheel for this torch and Python")


if __name__ == "__main__":
    fetch_first(sys.argv[1], sys.argv[2:])
