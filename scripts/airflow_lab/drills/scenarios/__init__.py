"""The kinds of fault. Each lists its trials from the clean run."""

from airflow_lab.drills.scenarios.order import order
from airflow_lab.drills.scenarios.outage import outage
from airflow_lab.drills.scenarios.repeats import crash_after, late_rerun, rerun
from airflow_lab.drills.scenarios.scenario import Scenario
from airflow_lab.drills.scenarios.writes import cut_write
from airflow_lab.errors import unknown

DEFAULT: dict[str, Scenario] = {
    "rerun": rerun,
    "crash-after": crash_after,
    "cut-write": cut_write,
    "order": order,
    "late-rerun": late_rerun,
}
ALL: dict[str, Scenario] = DEFAULT | {"outage": outage}


def chosen(names: list[str]) -> list[str]:
    """The scenarios that these names stand for, in the order that they run."""
    groups = {name: [name] for name in ALL} | {"default": list(DEFAULT), "all": list(ALL)}
    for name in set(names) - groups.keys():
        raise unknown("scenario", name, groups)
    return [scenario for scenario in ALL if any(scenario in groups[name] for name in names)]
