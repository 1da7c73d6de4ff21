"""Runs one installation inside a container that then becomes an image: `add.py COMMAND...`.

The tool unpacks the inputs into the current folder, a volume that is no part of the image.
"""

import json
import os
import sys
from pathlib import Path

import trust

if __name__ == "__main__":
    trust.main(Path("host-ca.crt"))
    # From a file, since a container's own environment is saved in the image, with any password in it.
    os.environ.update(json.loads(Path("environment.json").read_bytes()))
    if command := sys.argv[1:]:
        os.execvp(command[0], command)
