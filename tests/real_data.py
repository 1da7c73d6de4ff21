"""TLC's real files and their right answers, which live beside the checkout."""

import json
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
TLC = ROOT.parent / "shared" / "tlc"
EXPECTED = json.loads((TLC / "expected.json").read_text()) if TLC.is_dir() else {}
needs_real_data = pytest.mark.skipif(not EXPECTED, reason="the real TLC files are not in ../shared/tlc")
