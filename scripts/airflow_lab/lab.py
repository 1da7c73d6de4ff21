"""The one class behind the commands, the drills, the benchmarks and the pytest fixture."""

from concurrent.futures import ThreadPoolExecutor
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Self
from urllib.parse import quote

from airflow_lab import checks, cluster, code, dates, faults, health, housekeeping, migrations, pools
from airflow_lab.api import dag_path
from airflow_lab.database import Parameters, Row
from airflow_lab.errors import LabError, unknown
from airflow_lab.home import Home
from airflow_lab.reporting import Reporter
from airflow_lab.runs import launch, outcome, ticks, watch
from airflow_lab.runs.launch import Conf
from airflow_lab.runs.outcome import Outcome
from airflow_lab.settings import MOST_WORKERS
from airflow_lab.site import Site

if TYPE_CHECKING:
    from airflow_lab.seeding.source import Source

Date = str | date


class Lab(Site):
    @classmethod
    def at(cls, folder: Path, reporter: Reporter | None = None) -> Self:
        """The lab that holds this folder."""
        return cls(Home.find(folder), reporter or Reporter())

    @property
    def data(self) -> Path:
        return self.home.data

    @property
    def source(self) -> "Source":
        # Importing DuckDB would slow every command that does not seed.
        from airflow_lab.seeding.source import Source

        return Source(self.home, self.reporter)

    def up(self, workers: int | None = None) -> None:
        """Returns when the lab can run a task."""
        if workers is not None and not 1 <= workers <= MOST_WORKERS:
            raise LabError(f"WORKERS must be from 1 to {MOST_WORKERS}.")
        with self.home.lock("cluster", self.reporter), ThreadPoolExecutor() as background:
            self.reload()
            if workers:
                self.configure({"LAB_WORKERS": str(workers)})
            cluster.restart_hung(self)
            is_new = self.home.has_taxis and not (self.home.state / "seeded").exists()
            seeding = background.submit(self.source.seed_new_lab) if is_new else None
            cluster.start(self)
            health.wait_until_ready(self)
            migrations.apply(self)
            pools.apply(self)
            code.refresh_all(self, self.containers())
            if seeding:
                self.reporter.waiting("Publishing synthetic trips")
                seeding.result()

    def down(self) -> None:
        with self.home.lock("cluster", self.reporter):
            cluster.stop(self)

    def reset(self) -> None:
        with self.home.lock("cluster", self.reporter):
            housekeeping.reset(self)

    def seed(
        self,
        fleet: str | None = None,
        month: str | None = None,
        *,
        last_month: str | None = None,
        rows: int | None = None,
        file: str | Path | None = None,
        force: bool = False,
    ) -> None:
        """Publishes synthetic months, or a real trip or zone file, on the source."""
        months = dates.months(month, last_month or month) if month else None
        if file is None:
            self.source.publish_synthetic(fleet, months, rows, force=force)
        elif rows is not None or (months and len(months) > 1):
            raise LabError("FILE publishes one file as it is. Leave out ROWS, FROM and TO.")
        else:
            self.source.publish_file(Path(file).expanduser(), fleet, months[0] if months else None, force=force)

    def dag(self, dag_id: str) -> code.Dag:
        """The DAG as the code on disk defines it now."""
        containers = health.require_up(self)
        pools.apply(self)
        return code.current_dag(self, containers, dag_id)

    def trigger(self, dag_id: str, date: Date | None = None, conf: Conf | None = None) -> Outcome:
        dag = self.dag(dag_id)
        chosen: list[ticks.Tick | None] = [None] if date is None else [*ticks.on(self, dag, date)]
        with launch.only_these(self, dag, [tick.logical_date for tick in chosen if tick]):
            self._announce(dag, [tick for tick in chosen if tick])
            with self.home.lock(f"launch-{dag_id}", self.reporter):
                run_ids = [launch.trigger(self, dag, tick, conf or {}) for tick in chosen]
            return self.wait(dag_id, run_ids)

    def backfill(self, dag_id: str, first: Date, last: Date | None = None, conf: Conf | None = None) -> Outcome:
        with self.home.lock(f"backfill-{quote(dag_id, safe='')[:200]}", self.reporter):
            dag = self.dag(dag_id)
            chosen = ticks.between(self, dag, first, last or first)
            with launch.only_these(self, dag, [tick.logical_date for tick in chosen]):
                self._announce(dag, chosen)
                return self.wait(dag_id, launch.backfill(self, dag, chosen, conf or {}))

    def clear(self, dag_id: str, date: Date, task: str | None = None) -> Outcome:
        """Runs a task and its downstream again, or the whole run."""
        dag = self.dag(dag_id)
        if task:
            self.require_task(dag_id, task)
        runs = self.runs_on(dag, date)
        with launch.only_these(self, dag, [run["logical_date"] for run in runs]):
            self._announce(dag, [ticks.Tick(run["logical_date"], None) for run in runs])
            for run in runs:
                launch.clear(self, dag_id, run["run_id"], [task] if task else None, then_drain=launch.is_off(dag))
            return self.wait(dag_id, [run["run_id"] for run in runs])

    def wait(self, dag_id: str, run_ids: list[str]) -> Outcome:
        watch.until_ended(self, dag_id, run_ids)
        return outcome.read(self, dag_id, run_ids)

    def runs_on(self, dag: code.Dag, date: Date) -> list[Row]:
        span = ticks.span_for(dag, date)
        _, facts = ticks.ask(self, dag, span.first, span.last)
        runs = self.metadata.rows(
            "SELECT run_id, logical_date FROM dag_run WHERE dag_id = %s AND logical_date BETWEEN %s AND %s ORDER BY 2",
            [dag.dag_id, facts["first"], facts["last"]],
        )
        if not runs:
            raise LabError(f"{dag.dag_id} has no run for {date}. `make trigger` makes one.")
        return runs

    def require_task(self, dag_id: str, task: str) -> None:
        known = [item["task_id"] for item in self.api.call("GET", dag_path(dag_id, "tasks"))["tasks"]]
        if task not in known:
            raise unknown(f"task in {dag_id} called", task, known)

    def check(self, name: str | None = None) -> checks.Results:
        code.refresh_all(self, health.require_up(self, "postgres", "dag-processor"))
        return checks.run(self, name)

    def sql(self, query: str, parameters: Parameters = None) -> list[Row]:
        """One statement against the warehouse, committed."""
        return self.warehouse.rows(query, parameters)

    def fail(self, dag_id: str, task: str, how: str = "raise", when: str = "before", times: int = 1) -> faults.Armed:
        """Arms a fault for the task's next tries."""
        fault = faults.Fault(dag_id, task, how, when)
        fault.require_usual()
        self.require_task(self.dag(dag_id).dag_id, task)
        return faults.arm(self.home, [fault] * min(times, faults.MOST_TIMES + 1))

    def kill(self, service: str) -> list[str]:
        return cluster.kill(self, service)

    def heal(self) -> None:
        faults.disarm(self.home)
        self.up()

    def _announce(self, dag: code.Dag, chosen: list[ticks.Tick]) -> None:
        labels = [ticks.label(dag, tick.logical_date) for tick in chosen]
        if len(labels) > 1:
            self.reporter.say(f"{dag.dag_id}: {len(labels)} runs, {labels[0]} to {labels[-1]}")
        else:
            self.reporter.say(f"{dag.dag_id}: one run, " + (f"for {labels[0]}" if labels else "with no logical date"))
