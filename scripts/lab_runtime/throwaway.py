"""Starts Python with the project's settings, in the container that `pytest` and `doctor` use.

The settings come in a file: on Docker's command line, every user of the host could read them.
"""

import json
import os
import sys
from pathlib import Path

if __name__ == "__main__":
    settings = json.loads(Path("/opt/lab/cluster/environment.json").read_text())
    os.execve(sys.executable, [sys.executable, *sys.argv[1:]], os.environ | settings)
