"""Adds the Lab page and the lab's endpoints to the API server, and a listener to a sandbox's workers.

Every task loads this file, so it stays light.
"""

import os

from airflow.plugins_manager import AirflowPlugin

from lab_runtime.paths import IN_SANDBOX


class LabPlugin(AirflowPlugin):
    name = "lab"


if IN_SANDBOX and os.environ.get("LAB_SERVICE") == "celery":
    from lab_runtime.sandboxed import Listener

    LabPlugin.listeners = [Listener()]

if os.environ.get("LAB_SERVICE") == "api-server":
    from lab_runtime.web import app

    LabPlugin.fastapi_apps = [{"name": "Lab", "app": app, "url_prefix": "/lab"}]
    LabPlugin.external_views = [{"name": "Lab", "href": "/lab/", "url_route": "lab", "nav_top_level": True}]
