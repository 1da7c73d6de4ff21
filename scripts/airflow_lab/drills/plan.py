"""Chooses a drill's dates, and gives the sandbox what the DAG has declared that it needs."""

from datetime import UTC, datetime, timedelta

from airflow_lab import dates
from airflow_lab.airflow import schedules
from airflow_lab.airflow.parsing import Dag
from airflow_lab.airflow.schedules import Tick
from airflow_lab.drills import scenarios
from airflow_lab.drills.ground import Ground
from airflow_lab.drills.runner import Played
from airflow_lab.drills.workload import Workload
from airflow_lab.errors import LabError
from airflow_lab.hints import option
from airflow_lab.lab import Lab
from airflow_lab.project import config
from airflow_lab.project.access import open_to_containers
from airflow_lab.project.config import FILE

# Wider and wider, so that neither a schedule of minutes nor one of years lists too many runs.
WINDOWS = tuple(timedelta(days=days) for days in (3, 100, 1200))


def never_run(lab: Lab, dag: Dag, besides: Tick | None = None) -> Tick:
    """The latest date that is over and has no run in the user's lab."""
    now = datetime.now(UTC)
    ran = {run["logical_date"] for run in lab.metadata.query("runs_of_dag", dag=dag.dag_id, first=None, last=None)}
    ran.add(besides and besides.logical_date)
    found = schedules.window(lab.api, dag, now, now)
    end = min(now, found.end_date or now)
    # A sandbox moves a start_date such as datetime.now() into the past (lab_runtime/sandboxed.py).
    start = None if found.start_date and now - timedelta(days=1) < found.start_date <= now else found.start_date
    for window in WINDOWS:
        if found.periodic:
            candidates = schedules.window(lab.api, dag, end - window, end).ticks
        else:
            midnight = end.replace(hour=0, minute=0, second=0, microsecond=0)
            candidates = [Tick(midnight - timedelta(days=back), None) for back in range(window.days, 0, -1)]
            candidates.insert(0, Tick(end.replace(microsecond=0), None))
        for tick in reversed(candidates):
            if tick.logical_date not in ran and is_allowed(tick, start, end):
                return tick
    raise LabError(f"{dag.dag_id} has no past date that has not run. Name one with {option('date')}.")


def is_allowed(tick: Tick, start: datetime | None, end: datetime) -> bool:
    return (start or tick.logical_date) <= tick.logical_date <= end and (tick.interval_end or end) <= datetime.now(UTC)


def choose(lab: Lab, dag_id: str, date: str | None) -> Tick:
    """The date to drill. Also refuses what is wrong in the DAG's declaration."""
    dag, declared = lab.refresh(dag_id), lab.project.config.drill(dag_id)
    try:
        scenarios.chosen(declared.without)
        for task in declared.stub:
            lab.runs.require_task(dag_id, task)
    except LabError as error:
        raise config.mistake(("drills", dag_id), error) from None
    return schedules.on(lab.api, dag, typed)[0] if (typed := date or declared.date) else never_run(lab, dag)


def why_nothing_changed(origin: Lab, dag: Dag, tick: Tick, clean: Played) -> str:
    if skipped := [one.task for one in clean.tries if one.state == "skipped"]:
        return f"{skipped[0]} skipped. If it waits for a file, declare one under `files` in {FILE}."
    why = "Either it writes only what is not judged, or that date is loaded already"
    try:
        other = never_run(origin, dag, tick)
    except LabError:
        return f"{why}."
    return f"{why}: try {option('date', schedules.label(dag, other.logical_date))}."


def neighbour(lab: Lab, dag: Dag, tick: Tick) -> Tick | str:
    """The date after, or else before; or why order cannot be tested."""
    if any(task["depends_on_past"] for task in lab.api.tasks(dag.dag_id)):
        return "the DAG fixes its order with depends_on_past"
    now, at = datetime.now(UTC), tick.logical_date
    for window in WINDOWS:
        found = schedules.window(lab.api, dag, at - window, at + window)
        if not found.periodic:
            return "the DAG has no schedule"
        allowed = [one for one in found.ticks if is_allowed(one, found.start_date, min(now, found.end_date or now))]
        later = [one for one in allowed if one.logical_date > at]
        earlier = [one for one in allowed if one.logical_date < at]
        if later or earlier:
            return later[0] if later else earlier[-1]
    return "the schedule has no other date"


def place_files(origin: Lab, ground: Ground, dag_id: str, chosen: list[Tick]) -> None:
    for target, source in origin.project.config.drill(dag_id).files.items():
        config.require_path(origin.project.root, ("drills", dag_id), "files", source, folder=False)
        for name in {target.replace("{ds}", f"{tick.logical_date:%Y-%m-%d}") for tick in chosen}:
            if not any(store.place(name, origin.project.root / source) for store in ground.stores):
                places = "in data/, in one of `folders`, or in a bucket of the S3 stand-in"
                raise config.mistake(("drills", dag_id), f"files: {target!r} must be {places}.")


def prepare(origin: Lab, ground: Ground, dag: Dag, chosen: list[Tick], waiting: tuple[str, ...] = ()) -> None:
    """`waiting` is the DAGs that need this one."""
    lab, every = ground.lab, origin.project.config
    declared = every.drill(dag.dag_id)
    if dag.dag_id in waiting:
        raise LabError(f"{FILE}: `after` goes in a circle: {' > '.join([*waiting, dag.dag_id])}.")
    # An asset from upstream must not run it before its time.
    lab.api.set_paused(dag.dag_id, True)
    if declared.seed:
        periods = [dates.parse(schedules.label(dag, tick.logical_date)).first for tick in chosen]
        lab.example.publish_missing(lab.cluster, declared.seed, sorted({one.date().replace(day=1) for one in periods}))
    place_files(origin, ground, dag.dag_id, chosen)
    open_to_containers(lab.project)
    for dag_id in declared.after:
        upstream = Workload(
            lab, ground.sandbox.gateway, lab.refresh(dag_id), every.drill(dag_id).conf, every.drill(dag_id).timeout
        )
        own = [
            next(
                iter(schedules.window(lab.api, upstream.dag, tick.logical_date, tick.logical_date).ticks),
                Tick(tick.logical_date, None),
            )
            for tick in chosen
        ]
        if any(run["dag_id"] == dag_id for run in upstream.runs()):
            continue
        prepare(origin, ground, upstream.dag, own, (*waiting, dag.dag_id))
        for tick in own:
            upstream.start(tick)
            upstream.wait()
        if error := upstream.error():
            raise LabError(f"{dag_id}, which {dag.dag_id} needs first, failed: {error}")
