"""Errors that a user can act on."""

import difflib
from collections.abc import Iterable


class LabError(Exception):
    """A sentence or two with the cause and the fix. The tool prints it and exits 2."""


class BrokenDag(LabError):
    """The DAG's file does not import. The tool exits 1, as for a run that failed."""


def unknown(kind: str, name: str, known: Iterable[str]) -> LabError:
    names = sorted(known)
    if not names:
        return LabError(f"There is no {kind} {name!r}, nor any other.")
    if nearest := difflib.get_close_matches(name, names, n=3, cutoff=0.5):
        return LabError(f"There is no {kind} {name!r}. Nearest: {', '.join(nearest)}.")
    return LabError(f"There is no {kind} {name!r}. Choose from: {', '.join(names[:20])}.")
