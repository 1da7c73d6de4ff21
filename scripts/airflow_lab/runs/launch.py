"""Starts runs, also of a paused DAG, without starting any others.

Unpausing would start the latest scheduled run. Draining lets unfinished runs go on, schedules nothing
and ends with the DAG paused, even if this process is killed.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from airflow_lab.api import dag_path
from airflow_lab.code import Dag
from airflow_lab.errors import LabError
from airflow_lab.runs import watch
from airflow_lab.runs.ticks import Tick
from airflow_lab.site import Site

Conf = dict[str, Any]
UNFINISHED = """
    SELECT run_id, logical_date, backfill_id FROM dag_run WHERE dag_id = %s AND state IN ('queued', 'running')
"""
# A rerun would keep its old conf, and the interval that Airflow inferred if it was triggered by hand.
RESET_RUN = """
    UPDATE dag_run SET conf = %(conf)s,
        data_interval_start = CASE WHEN %(end)s::timestamptz IS NULL THEN data_interval_start ELSE logical_date END,
        data_interval_end = coalesce(%(end)s, data_interval_end)
    WHERE dag_id = %(dag)s AND logical_date = %(date)s
    RETURNING run_id
"""
# The scheduler does this every 30 s, and until then refuses the next backfill. A cancelled backfill
# stays paused, which would strand its runs when they are cleared.
CLOSE_BACKFILLS = """
    UPDATE backfill b SET completed_at = coalesce(completed_at, now()), is_paused = false
    WHERE dag_id = %s AND (completed_at IS NULL OR is_paused)
        AND EXISTS (SELECT FROM backfill_dag_run WHERE backfill_id = b.id)
        AND NOT EXISTS (SELECT FROM dag_run WHERE backfill_id = b.id AND state IN ('queued', 'running'))
"""
END_DRAIN = f"""
    UPDATE dag SET is_paused = true, is_draining = false
    WHERE dag_id = %s AND is_draining AND NOT EXISTS ({UNFINISHED})
"""


def is_off(dag: Dag) -> bool:
    return dag.is_paused or dag.is_draining


def drain(site: Site, dag_id: str) -> None:
    site.api.call("PATCH", dag_path(dag_id), {"scheduling_state": "draining"})


@contextmanager
def only_these(site: Site, dag: Dag, dates: list[datetime]) -> Iterator[None]:
    """Leaves a paused DAG paused, and refuses when waking it would also start runs that nobody asked for."""
    if dag.is_paused:
        waiting = site.metadata.rows(UNFINISHED, [dag.dag_id])
        if others := [run["run_id"] for run in waiting if run["logical_date"] not in dates]:
            raise LabError(
                f"{dag.dag_id} is paused with {len(others)} other unfinished run(s), such as {others[0]}, which would "
                f"start too. Unpause it, or mark them failed, at {site.url}/dags/{dag.dag_id}/runs."
            )
    site.metadata.rows(CLOSE_BACKFILLS, [dag.dag_id])
    try:
        yield
    except KeyboardInterrupt:
        if going := site.metadata.rows(UNFINISHED, [dag.dag_id]):
            site.reporter.say(f"Stopped waiting. {len(going)} run(s) of {dag.dag_id} go on in the lab: `make status`.")
        raise
    site.metadata.rows(f"{CLOSE_BACKFILLS}; {END_DRAIN}", [dag.dag_id] * 3)


def reset_run(site: Site, dag: Dag, ticks: list[Tick], conf: Conf) -> list[str]:
    found = []
    with site.metadata.session() as cursor:
        for tick in ticks:
            values = {"dag": dag.dag_id, "date": tick.logical_date, "end": tick.interval_end, "conf": json.dumps(conf)}
            cursor.execute(RESET_RUN, values)
            found += [run_id for (run_id,) in cursor]
    return found


def create(
    site: Site, dag_id: str, tick: Tick | None, conf: Conf, run_id: str | None = None, *, drain: bool = False
) -> str:
    body = {"logical_date": tick and tick.logical_date.isoformat(), "conf": conf, "drain_dag": drain}
    if tick and tick.interval_end:
        body |= {"data_interval_start": body["logical_date"], "data_interval_end": tick.interval_end.isoformat()}
    return str(site.api.call("POST", dag_path(dag_id, "dagRuns"), body | {"dag_run_id": run_id})["dag_run_id"])


def clear(site: Site, dag_id: str, run_id: str, tasks: list[Any] | None = None, *, then_drain: bool = False) -> None:
    """Runs the whole run again, or some tasks and their downstream, on the latest code."""
    body = {"dry_run": False, "only_failed": False, "run_on_latest_version": True}
    if tasks is None:
        site.api.call("POST", dag_path(dag_id, "dagRuns", run_id, "clear"), body)
    else:
        selection = {"dag_run_id": run_id, "task_ids": tasks, "include_downstream": True}
        site.api.call("POST", dag_path(dag_id, "clearTaskInstances"), body | selection)
    if then_drain:
        drain(site, dag_id)


def trigger(site: Site, dag: Dag, tick: Tick | None, conf: Conf) -> str:
    if tick and (existing := reset_run(site, dag, [tick], conf)):
        clear(site, dag.dag_id, existing[0], then_drain=is_off(dag))
        return existing[0]
    return create(site, dag.dag_id, tick, conf, drain=is_off(dag))


def backfill(site: Site, dag: Dag, ticks: list[Tick], conf: Conf) -> list[str]:
    dates = [tick.logical_date for tick in ticks]
    # Airflow allows one backfill of a DAG at a time, and would skip dates that are running.
    unfinished = site.metadata.rows(UNFINISHED, [dag.dag_id])
    if ahead := [run["run_id"] for run in unfinished if run["backfill_id"] or run["logical_date"] in dates]:
        if site.metadata.rows("SELECT 1 FROM backfill WHERE dag_id = %s AND is_paused", [dag.dag_id]):
            raise LabError(
                f"A backfill of {dag.dag_id} is paused. Resume or cancel it at {site.url}/dags/{dag.dag_id}."
            )
        site.reporter.say(f"Waiting for {len(ahead)} earlier run(s) of {dag.dag_id} to end first.")
        if is_off(dag):
            drain(site, dag.dag_id)
        watch.until_ended(site, dag.dag_id, ahead)
        site.metadata.rows(CLOSE_BACKFILLS, [dag.dag_id])
    request = {
        "dag_id": dag.dag_id,
        "from_date": ticks[0].backfill_bound.isoformat(),
        "to_date": ticks[-1].backfill_bound.isoformat(),
        "dag_run_conf": conf,
        "reprocess_behavior": "completed",
        # The scheduler reads every active run in every pass, so runs beyond the slots only slow it.
        "max_active_runs": max(1, min(dag.max_active_runs, site.settings.slots)),
        "run_on_latest_version": True,
        "drain_dag": is_off(dag),
    }
    site.reporter.waiting(f"Creating {len(ticks)} runs")
    if conf:
        # Refuses a bad conf before any old run is touched.
        site.api.call("POST", "/api/v2/backfills/dry_run", request)
    reset_run(site, dag, ticks, conf)
    site.api.call("POST", "/api/v2/backfills", request)
    made = site.metadata.rows(
        "SELECT run_id FROM dag_run WHERE dag_id = %s AND logical_date = ANY(%s)", [dag.dag_id, dates]
    )
    if len(made) != len(ticks):
        raise LabError(f"Airflow made {len(made)} of the {len(ticks)} runs. See `make logs SERVICE=api-server`.")
    return [run["run_id"] for run in made]
