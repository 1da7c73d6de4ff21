"""The DAGs that the factory builds. A new pipeline is one more entry in SPECS."""

import os
from datetime import UTC, datetime
from typing import Any

from airflow.sdk import CronDataIntervalTimetable

from pipelines.factory import register
from pipelines.specs import DbtModels, FileToTable

ENVIRONMENT: Any = os.environ.get("PIPELINES_ENVIRONMENT", "dev")

SPECS = [
    FileToTable(
        name="partner_bookings",
        environment=ENVIRONMENT,
        description="Appends each CSV file dropped in `data/inbox/partner_bookings/`, exactly once.",
        columns={
            "booking_id": "text not null",
            "booked_at": "timestamp not null",
            "pickup_zone": "integer",
            "fare": "numeric(14,2)",
        },
    ),
    FileToTable(
        name="zone_fees",
        environment=ENVIRONMENT,
        description="Replaces the table with the newest CSV file dropped in `data/inbox/zone_fees/`.",
        columns={"zone": "integer not null", "fee": "numeric(14,2) not null"},
        mode="replace",
        post_updates_sql_file="sql/analyze_zone_fees.sql",
    ),
    DbtModels(
        name="taxi_marts",
        environment=ENVIRONMENT,
        description="Builds and tests the dbt models over `daily_zone` once both fleets' day is loaded.",
        schedule=CronDataIntervalTimetable("@daily", timezone="UTC"),
        start_date=datetime(2014, 1, 1, tzinfo=UTC),
        waits_for={
            "taxi_daily": "SELECT count(*) FROM daily_zone WHERE fleet = 'yellow' AND day = %(day)s",
            "green_daily": "SELECT count(*) FROM daily_zone WHERE fleet = 'green' AND day = %(day)s",
        },
        tags=("taxi",),
    ),
]

register(SPECS, __file__)
