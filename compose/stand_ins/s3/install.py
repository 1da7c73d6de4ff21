"""Runs while the image is built. Installs SeaweedFS from conda-forge, and keeps only its program."""

import asyncio
import os
import shutil
from pathlib import Path

import rattler

# A master of 4.18 refuses writes for its first 15 s, to let volume servers report, and no setting shortens that.
# 4.09 does not wait, but its S3 server silently loses the key `a/b` beside `a`. So each does one part.
PROGRAMS = {"weed": "4.18", "weed-master": "4.09"}


async def install() -> None:
    for program, version in PROGRAMS.items():
        prefix = Path.home() / program
        packages = await rattler.solve(
            ["conda-forge"], [f"seaweedfs =={version}"], virtual_packages=rattler.VirtualPackage.detect()
        )
        await rattler.install(packages, prefix, show_progress=False)
        shutil.copy(prefix / "bin/weed", f"/usr/local/bin/{program}")


if __name__ == "__main__":
    asyncio.run(install())
    # rattler's threads can crash an interpreter that is shutting down.
    os._exit(0)
