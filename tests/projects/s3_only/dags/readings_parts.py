"""Like readings, but each try stores a new file, so a second try doubles the total."""

import json
from datetime import datetime
from uuid import uuid4

from airflow.providers.amazon.aws.hooks.s3 import S3Hook
from airflow.providers.amazon.aws.sensors.s3 import S3KeySensor
from airflow.sdk import ObjectStoragePath, dag, task

BUCKET = "meter-lake"


@dag(schedule="@daily", start_date=datetime(2024, 1, 1), default_args={"retries": 2, "aws_conn_id": "lake"})
def readings_parts():
    @task(queue="meters")
    def collect(ds=None):
        lines = f"day,meter,kwh\n{ds},north,12\n{ds},south,30\n"
        S3Hook(aws_conn_id="lake").load_string(lines, f"raw/{ds}/{uuid4()}.csv", bucket_name=BUCKET, replace=True)

    arrived = S3KeySensor(
        task_id="arrived", bucket_name=BUCKET, bucket_key="raw/{{ ds }}/*.csv", wildcard_match=True, poke_interval=2
    )

    @task
    def total(ds=None):
        lake = ObjectStoragePath(f"s3://{BUCKET}/", conn_id="lake")
        lines = [line for part in (lake / "raw" / ds).iterdir() for line in part.read_text().splitlines()[1:]]
        kwh = sum(int(line.split(",")[2]) for line in lines)
        (lake / "totals" / f"{ds}.json").write_text(json.dumps({"day": ds, "kwh": kwh}))

    collect() >> arrived >> total()


readings_parts()
