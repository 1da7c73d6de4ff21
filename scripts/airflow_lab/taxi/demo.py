"""The taxi example's part of `demo`."""

from dataclasses import dataclass

from airflow_lab.cluster.database import Row
from airflow_lab.hints import line
from airflow_lab.lab import Lab
from airflow_lab.taxi.example import source_of
from airflow_lab.taxi.facts import DEMO_DAG, DEMO_MONTH

DAYS = """
    SELECT day, count(*) AS zones, sum(trips) AS trips, sum(fares) AS fares, min(origin) AS origin
    FROM daily_zone d JOIN load_audit a ON (a.fleet, a.grain, a.period) = (d.fleet, 'day', d.day)
    WHERE d.fleet = 'yellow' AND date_trunc('month', day) = %s
    GROUP BY day ORDER BY day
"""


@dataclass(frozen=True)
class Summary:
    headline: str
    rows: list[Row]
    next_step: str


def publish(lab: Lab) -> None:
    source_of(lab.cluster).publish_missing(["yellow"], [DEMO_MONTH])


def summarise(lab: Lab) -> Summary:
    days = lab.sql(DAYS, [DEMO_MONTH])
    return Summary(
        f"daily_zone holds {sum(day['trips'] for day in days):,} yellow trips in {len(days)} days. Week one:",
        days[:7],
        f"Next, crash the pipeline and see whether its data survives: {line('drill', dag=DEMO_DAG)}",
    )
