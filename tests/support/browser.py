"""A Chromium for Playwright. Run this module to install one if the machine has none."""

import os
import shutil
import subprocess
import sys

# The same engine without the browser's own windows, which take seconds to open.
HEADLESS = "chromium-headless-shell"


def chromium_path():
    """Playwright's `executable_path`: $CHROMIUM_PATH, Chromium on PATH, or None for its own."""
    on_path = map(shutil.which, [HEADLESS, "chromium", "chromium-browser", "google-chrome"])
    return os.environ.get("CHROMIUM_PATH") or next(filter(None, on_path), None)


def install():
    if chromium_path():
        return
    if shutil.which("apt-get") and os.geteuid() == 0:
        quiet = {"env": os.environ | {"DEBIAN_FRONTEND": "noninteractive"}, "check": True}
        subprocess.run(["apt-get", "update", "-qq"], **quiet)
        subprocess.run(["apt-get", "install", "-qq", "--no-install-recommends", HEADLESS], **quiet)
    else:
        subprocess.run([sys.executable, "-m", "playwright", "install", "chromium"], check=True)


if __name__ == "__main__":
    install()
