"""Makes .venv if need be, and installs kfds there, editable. An argument names extras."""

import os
import subprocess
import sys
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
PYTHON = CHECKOUT / ".venv" / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def run(*arguments, python=PYTHON):
    """Run Python in the checkout, and end this script if it fails."""
    if status := subprocess.call([python, *arguments], cwd=CHECKOUT):
        sys.exit(status)


def install(extras=""):
    if not PYTHON.exists():
        if sys.version_info < (3, 11):  # noqa: UP036  # any Python may start this script
            sys.exit(f"kfds needs Python 3.11 or later, and this is {sys.version.split()[0]}.")
        run("-m", "venv", ".venv", python=sys.executable)
    wanted = (CHECKOUT / "pyproject.toml").read_bytes()
    installed = CHECKOUT / ".venv" / f"installed-{extras or 'base'}"
    if not installed.exists() or installed.read_bytes() != wanted:
        print("Installing kfds in .venv, which may take a few minutes.", flush=True)
        run("-m", "pip", "install", "--quiet", "--editable", f".[{extras}]" if extras else ".")
        installed.write_bytes(wanted)


if __name__ == "__main__":
    install(*sys.argv[1:])
