"""Waits for runs to end, and says what is in the way when they cannot."""

import time

from airflow_lab import health
from airflow_lab.database import Cursor, fetch
from airflow_lab.errors import LabError
from airflow_lab.site import Site

STALL_SECONDS = 3600
LOOK_AROUND_SECONDS = 3
STATES = "SELECT state, count(*) FROM dag_run WHERE dag_id = %s AND run_id = ANY(%s) GROUP BY 1"
ACTIVE_TASKS = """
    SELECT DISTINCT task_id, state, queue, pool, pool_slots, slots, now() - scheduled_dttm > '20 s' AS long
    FROM task_instance LEFT JOIN slot_pool USING (pool)
    WHERE dag_id = %s AND run_id = ANY(%s) AND working_set
        AND state NOT IN ('success', 'failed', 'skipped', 'upstream_failed', 'removed')
    ORDER BY 1, 2
"""


def look_around(site: Site, cursor: Cursor, dag_id: str, run_ids: list[str], said: set[str]) -> str:
    """Raises if the runs cannot end. Otherwise, says what they are doing."""
    services = health.of_containers(site, site.containers())
    working = {item.container.service for item in services if item.container and not item.problem}
    for item in services:
        if item.problem == "restarting" or (item.problem and item.container and item.container.service in working):
            if item.name not in said:
                said.add(item.name)
                site.reporter.say(f"{item.name} is {item.problem}; still waiting.")
        elif item.problem:
            raise LabError(f"{item.name} is down ({item.problem}). The runs go on once `make heal` brings it back.")
    (dag,) = fetch(cursor, "SELECT is_paused, is_stale FROM dag WHERE dag_id = %s", [dag_id])
    if dag["is_paused"] or dag["is_stale"]:
        what = "was paused" if dag["is_paused"] else "no longer imports"
        raise LabError(f"{dag_id} {what}, so its runs have stopped. Run the command again when it should go on.")
    tasks = fetch(cursor, ACTIVE_TASKS, [dag_id, run_ids])
    for task in tasks:
        if task["state"] == "scheduled" and (task["slots"] is None or 0 <= task["slots"] < task["pool_slots"]):
            lack = "does not exist" if task["slots"] is None else "has too few slots"
            raise LabError(
                f"{task['task_id']} can never start: its pool {task['pool']!r} {lack}. Declare it in dags/pools.json."
            )
        if task["state"] == "queued" and task["queue"] != "default" and task["long"] and task["queue"] not in said:
            said.add(task["queue"])
            site.reporter.say(f"{task['task_id']} waits in the queue {task['queue']!r}; workers serve only 'default'.")
    return ", ".join(dict.fromkeys(f"{task['task_id']} {task['state']}" for task in tasks[:4]))


def until_ended(site: Site, dag_id: str, run_ids: list[str]) -> None:
    changed = looked = time.monotonic()
    before, doing = (0, ""), ""
    said: set[str] = set()
    with site.metadata.session() as cursor:
        while True:
            counts = {row["state"]: row["count"] for row in fetch(cursor, STATES, [dag_id, run_ids])}
            if sum(counts.values()) < len(run_ids):
                raise LabError(f"A run of {dag_id} was deleted while this command waited for it.")
            ended = counts.get("success", 0) + counts.get("failed", 0)
            if ended == len(run_ids):
                return
            now = time.monotonic()
            if now - looked > LOOK_AROUND_SECONDS:
                try:
                    doing, looked = look_around(site, cursor, dag_id, run_ids, said), now
                except LabError:
                    # A DAG that was drained pauses itself as its last run ends.
                    if {"queued", "running"} & {row["state"] for row in fetch(cursor, STATES, [dag_id, run_ids])}:
                        raise
            if (ended, doing) != before:
                before, changed = (ended, doing), now
            elif now - changed > STALL_SECONDS:
                raise LabError(f"Nothing has changed for an hour in {dag_id} ({doing}). The runs go on in the lab.")
            failed = f", {counts['failed']} failed" if "failed" in counts else ""
            site.reporter.waiting(f"{dag_id}: {ended} of {len(run_ids)} done{failed}" + f" ({doing})" * bool(doing))
            time.sleep(0.025 if len(run_ids) == 1 and now - changed < 10 else 0.15)
