"""Adds the lab's page and endpoints to the API server. Every task runs this file, so it stays light."""

import os

if os.environ.get("LAB_SERVICE") == "api-server":
    from airflow.plugins_manager import AirflowPlugin

    from lab_runtime.web import app

    class LabPlugin(AirflowPlugin):
        name = "lab"
        fastapi_apps = [{"name": "Lab", "app": app, "url_prefix": "/lab"}]  # noqa: RUF012
        external_views = [{"name": "Lab", "href": "/lab/", "url_route": "lab", "nav_top_level": True}]  # noqa: RUF012
