"""`Lab`: the one class behind the commands, the drills, the benchmarks and the pytest fixture."""

import datetime
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from urllib.parse import quote

from airflow_lab.airflow import declared, faults, outcome, related, schedules
from airflow_lab.airflow.api import Api
from airflow_lab.airflow.metadata import Metadata
from airflow_lab.airflow.outcome import Outcome
from airflow_lab.airflow.parsing import Dag, Parser
from airflow_lab.airflow.related import Downstream
from airflow_lab.airflow.runs import Conf, Runs
from airflow_lab.airflow.watching import wait_for_runs
from airflow_lab.cluster import reset, starting
from airflow_lab.cluster.database import Parameters, Row
from airflow_lab.cluster.engine import Container
from airflow_lab.cluster.health import Health
from airflow_lab.cluster.services import Cluster
from airflow_lab.cluster.stand_ins import starting as stand_ins
from airflow_lab.cluster.stand_ins.mail import Mail
from airflow_lab.cluster.stand_ins.objects import Objects
from airflow_lab.errors import LabError
from airflow_lab.example import Example
from airflow_lab.hints import command, option
from airflow_lab.project.folder import Project
from airflow_lab.project.settings import MOST_WORKERS
from airflow_lab.reporting import Reporter
from airflow_lab.warehouse import checks, migrations

Date = str | datetime.date


class Lab:
    """A project's cluster. What cannot be done raises `LabError`, with the cause and the fix."""

    def __init__(self, project: Project, reporter: Reporter, example: Example) -> None:
        self.project = project
        self.reporter = reporter
        self.example = example
        self.cluster = cluster = Cluster(project, reporter)
        self.api = Api(lambda: (cluster.settings.port, cluster.settings.password))
        self.metadata = Metadata(lambda: cluster.airflow_database)
        self.health = Health(cluster, partial(self.metadata.query, "heartbeats"), self.api.answers)
        self.parser = Parser(cluster, self.health, self.metadata)
        self.runs = Runs(cluster, self.api, self.metadata)

    @property
    def data(self) -> Path:
        """The folder that tasks know as $LAB_DATA_DIR."""
        return self.project.data

    @property
    def s3(self) -> Objects:
        """The S3 stand-in: `put`, `list`, `read` and `get`, by addresses such as "s3://raw/a.csv"."""
        if objects := self.cluster.stand_ins.objects:
            return objects
        raise LabError('This project has no S3 stand-in. Add aws_default = "s3" under [stand_ins] in lab.toml.')

    @property
    def mail(self) -> Mail:
        """The mail stand-in: `messages()` and `clear()`."""
        if mail := self.cluster.stand_ins.mail:
            return mail
        raise LabError('This project has no mail stand-in. Add smtp_default = "mail" under [stand_ins] in lab.toml.')

    def up(self, workers: int | None = None) -> None:
        """Starts the lab, or applies what has changed, and returns when it can run a task.

        Args:
            workers: How many Celery workers to run from now on. By default, as many as before.
        """
        if workers is not None and not 1 <= workers <= MOST_WORKERS:
            raise LabError(f"{option('workers')} must be from 1 to {MOST_WORKERS}.")
        with self.project.lock("cluster", self.reporter), ThreadPoolExecutor() as background:
            self.cluster.configure({"LAB_WORKERS": str(workers)} if workers else {})
            self.health.restart_hung()
            example = background.submit(self.example.prepare, self.cluster)
            starting.start(self.cluster)
            self.finish_starting()
            example.result()

    def finish_starting(self) -> None:
        """The part of `up` that follows Compose: waits for the services, and gives them the project's SQL and DAGs."""
        self.wait_for_services()
        migrations.apply(self.cluster)
        declared.apply(self.cluster, self.api, self.metadata, only_if_changed=False)
        self.parser.refresh_all(self.cluster.containers())

    def wait_for_services(self) -> None:
        """Returns when every service works, and the stand-ins have their databases and buckets."""
        self.health.wait_until_ready()
        stand_ins.prepare(self.cluster.stand_ins)

    def down(self) -> None:
        """Stops the containers and keeps all data."""
        with self.project.lock("cluster", self.reporter):
            self.cluster.stop()

    def reset(self) -> None:
        """Deletes the containers, the databases and the lab's own files, without asking."""
        with self.project.lock("cluster", self.reporter):
            reset.delete(self.cluster)

    def refresh(self, dag_id: str) -> Dag:
        """Makes Airflow see the DAG as it is on disk now, restarting services if a plugin changed, and returns it."""
        containers = self._catch_up()
        declared.apply(self.cluster, self.api, self.metadata, only_if_changed=True)
        return self.parser.refresh(dag_id, containers)

    def trigger(self, dag_id: str, date: Date | None = None, conf: Conf | None = None) -> Outcome:
        """Runs a DAG and waits for it to end. A paused DAG runs too, and stays paused.

        Args:
            dag_id: The DAG to run.
            date: A day, a month or an instant, such as "2024-01-15". Every run that the schedule has in it is made,
                or cleared if it exists. Without it, there is one run with no logical date.
            conf: The run's conf.
        """
        dag = self.refresh(dag_id)
        ticks = [] if date is None else schedules.on(self.api, dag, date)
        with self.runs.only_these(dag, dates := [tick.logical_date for tick in ticks]):
            self._announce(dag, dates)
            with self.project.lock(f"launch-{quote(dag_id, safe='')[:200]}", self.reporter):
                run_ids = [self.runs.trigger(dag, tick, conf or {}) for tick in ticks or (None,)]
            return self.wait(dag_id, run_ids)

    def backfill(self, dag_id: str, first: Date, last: Date | None = None, conf: Conf | None = None) -> Outcome:
        """Runs every logical date in a range, also those that ran before, and waits for all to end.

        Args:
            dag_id: A DAG with a time schedule.
            first: The first day, month or instant.
            last: The last one, included. By default, the same as `first`.
            conf: The conf of every run.
        """
        with self.project.lock(f"backfill-{quote(dag_id, safe='')[:200]}", self.reporter):
            dag = self.refresh(dag_id)
            ticks = schedules.between(self.api, dag, first, last or first)
            with self.runs.only_these(dag, dates := [tick.logical_date for tick in ticks]):
                self._announce(dag, dates)
                return self.wait(dag_id, self.runs.backfill(dag, ticks, conf or {}))

    def clear(self, dag_id: str, date: Date, task: str | None = None) -> Outcome:
        """Runs again what has run, and waits for it to end.

        Args:
            dag_id: The DAG.
            date: The day, month or instant of the runs to clear.
            task: Only this task and its downstream. By default, the whole run.
        """
        dag = self.refresh(dag_id)
        if task:
            self.runs.require_task(dag_id, task)
        runs = self.runs.on(dag, date)
        with self.runs.only_these(dag, dates := [run["logical_date"] for run in runs]):
            self._announce(dag, dates)
            for run in runs:
                self.runs.clear(dag_id, run["run_id"], [task] if task else None, then_drain=dag.is_off)
            return self.wait(dag_id, [run["run_id"] for run in runs])

    def wait(self, dag_id: str, run_ids: list[str]) -> Outcome:
        """Waits for runs that have been made already, and returns how they ended.

        Args:
            dag_id: The DAG.
            run_ids: Its runs.
        """
        wait_for_runs(self.cluster, self.metadata, dag_id, run_ids)
        return outcome.read(self.project, self.metadata, dag_id, run_ids)

    def downstream(self, ended: Outcome, seconds: float = 60) -> list[Downstream]:
        """The runs that these runs started in other DAGs, by a task or through an asset, and the DAGs that got none.

        Args:
            ended: What `trigger`, `backfill` or `clear` returned.
            seconds: How long to wait for those runs to end. A paused DAG is not waited for.
        """
        if not ended.runs:
            return []
        run_ids = [run.run_id for run in ended.runs]
        return related.downstream(self.cluster, self.metadata, ended.runs[0].dag_id, run_ids, seconds)

    def check(self, name: str | None = None) -> checks.Results:
        """Runs the project's checks. The result is true when something was checked and nothing failed.

        Args:
            name: One check, by its file's name without .sql. By default, all.
        """
        self.parser.refresh_all(self._catch_up("postgres", "dag-processor"))
        return checks.run(self.cluster, self.metadata, name, partial(self.example.lend_tables, self.cluster))

    def sql(self, query: str, parameters: Parameters = None, *, db: str = "warehouse") -> list[Row]:
        """Runs SQL, commits it, and returns the rows as dicts.

        Args:
            query: The statement, with `%s` or `%(name)s` for each parameter.
            parameters: A list, or a dict for named ones.
            db: The warehouse, or a stand-in by its connection id or its database's name.
        """
        return self.cluster.database(db).rows(query, parameters)

    def fail(self, dag_id: str, task: str, how: str = "raise", when: str = "before", times: int = 1) -> faults.Armed:
        """Arms a fault for a task's next tries. In a `with` block, what has not struck is disarmed at its end.

        Args:
            dag_id: The DAG.
            task: The task's id, with its group: "group.task".
            how: "raise" an exception, "kill" the process, or "hang" until the task's timeout or `heal`.
            when: "before" the task's work, or "after" it but before Airflow hears of it.
            times: How many tries to strike. Each instance of a mapped task counts.
        """
        fault = faults.Fault(dag_id, task, how, when)
        fault.require_usual()
        self.runs.require_task(self.refresh(dag_id).dag_id, task)
        return faults.arm(self.project, [fault] * min(times, faults.MOST_TIMES + 1))

    def kill(self, service: str) -> list[str]:
        """Sends SIGKILL to a service, and returns the names of the containers that were running.

        Args:
            service: Such as "scheduler" or "postgres". "worker" is every worker, and "worker-2" one of them.
        """
        return self.cluster.kill(service)

    def heal(self) -> None:
        """Disarms every fault, and brings every service back."""
        faults.disarm(self.project)
        self.up()

    def _catch_up(self, *services: str) -> list[Container]:
        """Requires running services, and applies a new lab.toml or a new version of the package to them first."""
        if not starting.is_outdated(self.project):
            return self.cluster.require_up(*services)
        self.cluster.require_up("postgres")
        changed = "lab.toml or airflow-lab itself has changed since the lab started"
        if self.metadata.query("a_running_task"):
            raise LabError(f"{changed}, and tasks are running. {command('up')} applies it and has them retried.")
        self.reporter.say(f"{changed}: applying that first.")
        self.up()
        return self.cluster.containers()

    def _announce(self, dag: Dag, dates: list[datetime.datetime]) -> None:
        labels = [schedules.label(dag, date) for date in dates]
        if len(labels) > 1:
            self.reporter.say(f"{dag.dag_id}: {len(labels)} runs, {labels[0]} to {labels[-1]}")
        else:
            self.reporter.say(f"{dag.dag_id}: one run, " + (f"for {labels[0]}" if labels else "with no logical date"))
