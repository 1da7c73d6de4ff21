"""Starts the Postgres server that holds a project's own databases."""

import os
import shutil
import subprocess
from pathlib import Path

import forwarding
import network

DATA = Path("/var/lib/databases/data")
LOGIN_RULES = Path("/tmp/pg_hba.conf")


def create_cluster() -> None:
    """Under another name first, so that a kill never leaves half a cluster."""
    draft = DATA.with_suffix(".new")
    shutil.rmtree(draft, ignore_errors=True)
    shutil.copytree("/opt/lab/empty-databases", draft)
    subprocess.run(["sync", "--file-system", draft], check=True)
    draft.rename(DATA)


def write_login_rules() -> None:
    """The first rule that matches decides. A project's passwords are no secret, so they work only in the cluster."""
    outside = [forwarding.FROM_OUTSIDE, *network.host_addresses()]
    rules = [
        "local all all trust",
        "host all airflow_lab all scram-sha-256",
        *(f"host all all {address}/32 reject" for address in outside),
        "host all +airflow_lab_any_password samenet trust",
        "host all all samenet scram-sha-256",
    ]
    LOGIN_RULES.write_text("\n".join(rules) + "\n")


def set_lab_password(password: str) -> None:
    """At every start: a password that was changed or lost never locks the lab out of its data."""
    literal = password.replace("'", "''")
    subprocess.run(
        ["postgres", "--single", "-D", DATA, "--log_min_error_statement=panic", "--log_checkpoints=off", "airflow_lab"],
        input=f"ALTER ROLE airflow_lab PASSWORD '{literal}'\n".encode(),
        stdout=subprocess.DEVNULL,
        check=True,
    )


def main() -> None:
    if not DATA.exists():
        create_cluster()
    # Only this container uses the volume, so a lock file can only be left over from a kill.
    (DATA / "postmaster.pid").unlink(missing_ok=True)
    write_login_rules()
    set_lab_password(os.environ.pop("LAB_SECRET"))
    # Postgres takes the end of any child for a crash, so the forwarder is made a child of the container's init.
    subprocess.run(["setsid", "--fork", "/usr/bin/python3", forwarding.__file__], check=True)
    settings = [
        f"--hba_file={LOGIN_RULES}",
        "--listen_addresses=0.0.0.0",
        # Compiling a query takes longer than running it on a lab's data.
        "--jit=off",
        # Three busy workers and the user's own tools together.
        "--max_connections=200",
        "--log_checkpoints=off",
    ]
    os.execvp("postgres", ["postgres", "-D", str(DATA), *settings])


if __name__ == "__main__":
    main()
