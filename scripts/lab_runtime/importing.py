"""`doctor` runs this while the lab is down: imports every DAG file, and prints what it found as JSON."""

import json
import os
import sys

from lab_runtime import garbage
from lab_runtime.paths import DAGS


def main() -> None:
    garbage.while_starting()
    # Whatever Airflow and the DAG files print goes to standard error.
    answer = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    from airflow.dag_processing.dagbag import BundleDagBag

    bag = BundleDagBag(dag_folder=DAGS, bundle_path=DAGS, bundle_name="dags-folder")
    dags = bag.dags.values()
    found = {
        "errors": {name.removeprefix(f"{DAGS}/"): trace for name, trace in bag.import_errors.items()},
        "files": [dag.fileloc.removeprefix(f"{DAGS}/") for dag in dags],
        "queues": sorted({task.queue for dag in dags for task in dag.tasks}),
    }
    print(json.dumps(found), file=answer, flush=True)
    sys.stderr.flush()
    # A thread that a DAG file started would keep the process alive.
    os._exit(0)


if __name__ == "__main__":
    main()
