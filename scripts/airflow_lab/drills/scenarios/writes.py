"""cut-write: the task fails at each of its writes, whichever store it goes to."""

from collections.abc import Iterator
from functools import partial

from airflow_lab.drills.runner import Struck
from airflow_lab.drills.scenarios.scenario import Attempt, Baseline, NotApplicable
from airflow_lab.stores.store import Task, Way, Write

MOST_WRITES = 12


def sample(writes: list[Write]) -> list[int]:
    """The places of the writes to try: all of them, or a sample if there are more than MOST_WRITES.

    The sample has, for every task, its first write of each kind and its first change from one store to another.
    While there is room it adds the last write, the first to each target, and evenly spread others.
    """
    needed: dict[object, int] = {}
    previous: dict[Task | None, Write] = {}
    for place, write in enumerate(writes):
        # The instances of a mapped task count as one.
        task = write.task and write.task[:2]
        needed.setdefault((task, write.store, write.kind), place)
        if previous.get(write.task, write).store is not write.store:
            needed.setdefault((task, "change of store"), place)
        previous[write.task] = write
    first_to_target: dict[str, int] = {}
    for place, write in enumerate(writes):
        first_to_target.setdefault(str(write), place)
    last = len(writes) - 1
    spread = sorted(
        (step * last // (MOST_WRITES - 1) for step in range(MOST_WRITES)), key=lambda at: abs(2 * at - last)
    )
    few_targets = list(first_to_target.values())[: MOST_WRITES // 2]
    wanted = list(dict.fromkeys([*needed.values(), last, *few_targets, *spread]))
    return sorted(wanted[: max(MOST_WRITES, len(set(needed.values())))]) if writes else []


def cut_write(base: Baseline) -> Iterator[Attempt | NotApplicable]:
    def act(write: Write, way: Way) -> Struck:
        with write.store.fail_at(write, way) as has_fired:
            base.work.start(base.tick)
            cleared = base.work.see_through()
            return Struck(has_fired(), cleared)

    writes = [write for write in base.clean.writes if write.ways]
    if not writes:
        yield NotApplicable("the run makes no write that can be interrupted")
    for place in sample(writes):
        write = writes[place]
        whose = f", in {base.name_of(write.task)}" if write.task else ""
        for way in write.ways:
            fault = f"write {place + 1} of {len(writes)}{whose}: {way} {write}"
            yield Attempt(fault, partial(act, write, way), (base.tick,), write.task, (write, way))
