"""A whole drill: one sandbox, and one DAG after another in it."""

import json
import shutil
import tempfile
import time
import traceback
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

from airflow_lab import dates
from airflow_lab.airflow.schedules import Tick
from airflow_lab.drills import plan, scenarios
from airflow_lab.drills.ground import Ground
from airflow_lab.drills.judge import Judge
from airflow_lab.drills.report import DagReport, Ending, Report
from airflow_lab.errors import LabError
from airflow_lab.files import write_whole
from airflow_lab.hints import command
from airflow_lab.lab import Lab
from airflow_lab.sandbox import lifetime

KEPT_REPORTS = 20


def new_report(origin: Lab) -> Report:
    reports, now = origin.project.state / "drills", datetime.now(UTC)
    reports.mkdir(exist_ok=True)
    for old in sorted(reports.iterdir())[: -KEPT_REPORTS + 1]:
        shutil.rmtree(old)
    folder = tempfile.mkdtemp(prefix=f"{now:%Y%m%d-%H%M%S}-", dir=reports)
    return Report(Path(folder), now.isoformat(timespec="seconds"))


class Drills:
    """The drills of one lab. They share a sandbox, which starts with the first and goes when the `with` block ends."""

    def __init__(self, origin: Lab) -> None:
        self.origin = origin
        self.ground: Ground | None = None
        self._stack = ExitStack()
        self._root: Path | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.ground = self._root = None
        self._stack.close()

    def run(
        self, dag_ids: list[str], date: str | None = None, only: str | None = None, *, record: bool = False
    ) -> Report:
        """With no DAG: every DAG in lab.toml, through every scenario. Ctrl-C ends it early, with a report."""
        origin, began = self.origin, time.monotonic()
        names = scenarios.chosen([name.strip() for name in (only or ("default" if dag_ids else "all")).split(",")])
        if not (dag_ids := dag_ids or list(origin.project.config.drills)):
            raise LabError(
                f"Name a DAG, as in {command('drill', dag='my_dag')}, or list some under [drills] in lab.toml."
            )
        # Bad usage is refused before a cluster is started for it.
        ticks = {dag_id: plan.choose(origin, dag_id, date) for dag_id in dag_ids}
        origin.reporter.say(f"Drilling {', '.join(dag_ids)} in a sandbox: {', '.join(names)}.")
        self._root = self._root or self._stack.enter_context(lifetime.claim(origin.project, origin.reporter))
        try:
            self.ground = ground = Ground(origin, self._root)
        except BaseException:
            self.close()
            raise
        report = new_report(origin)
        report.not_carried = ground.left_behind
        try:
            self._judge_each(ground, report, ticks, names, record=record)
        except KeyboardInterrupt:
            report.ending = Ending.INTERRUPTED
        except Exception as error:
            report.ending, report.error = Ending.OWN_ERROR, f"{type(error).__name__}: {error}"
            (report.folder / "error.txt").write_text(ground.sandbox.mask(traceback.format_exc()))
        report.seconds = round(time.monotonic() - began, 1)
        report.mask(ground.sandbox.mask)
        report.save()
        write_whole(origin.project.shared / "last-drill.json", json.dumps(report.as_json()), 0o644)
        if report.ending is not Ending.FINISHED:
            self.close()
        return report

    def _judge_each(
        self, ground: Ground, report: Report, ticks: dict[str, Tick], names: list[str], *, record: bool
    ) -> None:
        base = ground.save("base") if len(ticks) > 1 else None
        for dag_id, tick in ticks.items():
            if base and report.dags:
                ground.restore(base)
            report.dags.append(DagReport(dag_id, dates.show(tick.logical_date)))
            Judge(self.origin, ground, report.dags[-1], tick, report.folder / "logs" / dag_id, record=record).run(names)
        # A later drill cannot know what this one wrote to them.
        ground.sandbox.renew_services_that_were_written_to()
