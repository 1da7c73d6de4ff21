"""500 deferrable sensors that wait for one file."""

from airflow.sdk import dag

from pipelines.sensors import InboxSensor


@dag(max_active_tasks=500)
def many_sensors() -> None:
    sensors = InboxSensor.partial(task_id="wait", folder="gate", pattern="*", quiet_seconds=0)
    sensors.expand(wait_seconds=[3600] * 500)


many_sensors()
