"""Drafts: files that a clean run creates and then renames or deletes. Leaving one behind is no harm."""

from collections.abc import Collection, Iterable

from airflow_lab.stores.store import Write


def passing_names(writes: Iterable[Write]) -> set[str]:
    """The names that files created by these writes had for a while, and then lost."""
    present: set[str] = set()
    lost: set[str] = set()
    for write in writes:
        # A folder takes its files along.
        gone = {name for name in present if f"{name}/".startswith(f"{write.removes}/")} if write.removes else set()
        present -= gone
        lost |= gone
        if write.creates and write.removes:
            present |= {write.creates + name.removeprefix(write.removes) for name in gone}
        elif write.creates:
            present.add(write.creates)
    return lost - present


def created_by_try(writes: Iterable[Write]) -> dict[object, dict[int, list[str]]]:
    """For each task and store, the names that each try brought into being, in order."""
    found: dict[object, dict[int, list[str]]] = {}
    for write in writes:
        if write.creates and write.try_number:
            found.setdefault((write.task, write.store), {}).setdefault(write.try_number, []).append(write.creates)
    return found


def left_by(trial: list[Write], clean: list[Write], clean_end: Collection[str]) -> set[str]:
    """The names in a trial that stand for drafts of the clean run.

    A random name is recognised by its place: a task's first try creates its files in the same order in both.
    """
    passing = passing_names(clean) - set(clean_end)
    drafts, in_clean = set(passing), created_by_try(clean)
    for task, tries in created_by_try(trial).items():
        twins = zip(tries.get(1, ()), in_clean.get(task, {}).get(1, ()), strict=False)
        drafts |= {name for name, twin in twins if twin in passing and name not in clean_end}
    return drafts
