"""What the lab adds to the API server, under /lab and behind Airflow's login."""

from typing import Any

from airflow.api_fastapi.common.dagbag import get_latest_version_of_dag
from airflow.api_fastapi.core_api.security import requires_authenticated
from airflow.models.dagbag import DBDagBag
from airflow.utils.session import create_session
from fastapi import Depends, FastAPI, Request
from fastapi.responses import HTMLResponse, JSONResponse

from lab_runtime import page, schedules, stored
from lab_runtime.paths import IN_SANDBOX

app = FastAPI(dependencies=[Depends(requires_authenticated())], openapi_url=None)
if IN_SANDBOX:
    app.include_router(stored.router)


def stored_dag(dag_id: str) -> Any:
    with create_session(scoped=False) as session:
        return get_latest_version_of_dag(DBDagBag(), dag_id, session)


@app.exception_handler(schedules.BadSchedule)
def explain(_: Request, error: schedules.BadSchedule) -> JSONResponse:
    return JSONResponse({"detail": str(error)}, status_code=400)


@app.get("/")
def lab_page() -> HTMLResponse:
    # The page has no scripts and loads nothing, and the browser is told to hold it to that.
    policy = "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'self'"
    return HTMLResponse(page.render(), headers={"Content-Security-Policy": policy, "Cache-Control": "no-store"})


@app.get("/ticks")
def ticks(dag: str, first: str, last: str) -> dict[str, Any]:
    return schedules.ticks(stored_dag(dag), first, last)


@app.get("/schedule/cron")
def schedule_of_cron(cron: str, start: str, zone: str, until: str | None = None) -> dict[str, Any]:
    return schedules.forecast_cron(cron, start, until, zone)


@app.get("/schedule/dag")
def schedule_of_dag(dag: str, start: str | None = None, until: str | None = None) -> dict[str, Any]:
    return schedules.forecast_dag(stored_dag(dag), start, until)
