"""The databases of one Postgres server. postgres.sql has the triggers that list writes and cut them."""

import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

from psycopg2.sql import SQL, Identifier

from airflow_lab.cluster.database import Database, Row, fetch
from airflow_lab.cluster.services import Cluster
from airflow_lab.errors import LabError
from airflow_lab.lab import Lab
from airflow_lab.stores import table_rows
from airflow_lab.stores.contents import Scratch, Snapshot
from airflow_lab.stores.store import HasFired, Seen, Store, Try, Way, Write

TRIGGERS = Path(__file__).with_suffix(".sql").read_text()
DATABASES = """
    SELECT datname AS name, pg_get_userbyid(datdba) AS owner FROM pg_database
    WHERE NOT datistemplate AND datname !~ '^(lab_saved_|debug_)' AND datname <> ALL(%s) ORDER BY 1
"""
# ALTER DATABASE ... SET and ALTER ROLE ... SET. Neither a template nor a dump of one database carries them.
SETTINGS = """
    SELECT datname AS database, rolname AS role, setconfig AS settings FROM pg_db_role_setting
    LEFT JOIN pg_database d ON d.oid = setdatabase LEFT JOIN pg_roles r ON r.oid = setrole
    WHERE coalesce(datname, '') <> ALL(%s)
"""
FORGET_SETTINGS = (
    "DELETE FROM pg_db_role_setting WHERE setdatabase NOT IN (SELECT oid FROM pg_database WHERE datname = ANY(%s))"
)
# For each role, the statements that make it. A dump of one database names roles, and does not create them.
ROLES = """
    SELECT rolname,
        format(
            'CREATE ROLE %I %s %s %s PASSWORD %L', rolname, CASE WHEN rolcanlogin THEN 'LOGIN' END,
            CASE WHEN rolsuper THEN 'SUPERUSER' END, CASE WHEN rolcreatedb THEN 'CREATEDB' END, rolpassword
        ) AS creation,
        array(SELECT format('GRANT %s TO %I', roleid::regrole, rolname) FROM pg_auth_members WHERE member = r.oid)
            AS grants
    FROM pg_authid r
"""
ADD_SETTINGS = """
    INSERT INTO pg_db_role_setting
    SELECT coalesce(d.oid, 0), coalesce(r.oid, 0), %(settings)s::text[] FROM (SELECT) AS one
    LEFT JOIN pg_database d ON datname = %(database)s LEFT JOIN pg_roles r ON rolname = %(role)s
    WHERE (d.oid IS NULL) = (%(database)s IS NULL) AND (r.oid IS NULL) = (%(role)s IS NULL)
"""
FORGET_WRITES = "DELETE FROM lab_drill.writes; SELECT setval('lab_drill.counter', 1, false)"
# A write that was rolled back has left only its number.
WRITES = """
    SELECT number, kind, target, client, at
    FROM generate_series(1, (SELECT last_value FROM lab_drill.counter WHERE is_called)) AS number
    LEFT JOIN lab_drill.writes USING (number) ORDER BY number
"""
# Postgres cuts a client's name short at this length.
LONGEST_CLIENT_NAME = 63

Server = Callable[[Cluster, str], Database]


class Postgres(Store):
    def __init__(self, cluster: Cluster, service: str, server: Server, not_stores: tuple[str, ...]) -> None:
        """`server` connects to a database of a lab's `service` as its superuser. The first of `not_stores` exists."""
        self.cluster, self.service = cluster, service
        self.server, self.not_stores = server, not_stores
        self.checkpoints: dict[str, tuple[list[Row], list[Row]]] = {}
        self.watched: set[str] = set()

    def admin(self, cluster: Cluster | None = None) -> Database:
        return self.server(cluster or self.cluster, self.not_stores[0])

    def database(self, name: str) -> Database:
        return self.server(self.cluster, name)

    def prefix(self, database: str) -> str:
        """What stands before the names of its tables. The warehouse's have nothing."""
        return "" if self.service == "postgres" else f"{database}:"

    def listed(self, cluster: Cluster | None = None) -> list[Row]:
        return self.admin(cluster).rows(DATABASES, [list(self.not_stores)])

    def recreate(self, databases: list[Row], templates: list[str], settings: list[Row]) -> None:
        with self.admin().session() as cursor:
            for old in fetch(cursor, DATABASES, [list(self.not_stores)]):
                cursor.execute(SQL("DROP DATABASE {} WITH (FORCE)").format(Identifier(old["name"])))
            for database, template in zip(databases, templates, strict=True):
                names = map(Identifier, (database["name"], database["owner"], template))
                cursor.execute(SQL("CREATE DATABASE {} OWNER {} TEMPLATE {}").format(*names))
            cursor.execute(FORGET_SETTINGS, [list(self.not_stores)])
            cursor.executemany(ADD_SETTINGS, settings)

    def copy_from(self, origin: Lab) -> list[str]:
        databases = self.listed(origin.cluster)
        ours = {role["rolname"] for role in self.admin().rows(ROLES)}
        missing = [role for role in self.admin(origin.cluster).rows(ROLES) if role["rolname"] not in ours]
        for statement in (
            *(role["creation"] for role in missing),
            *(one for role in missing for one in role["grants"]),
        ):
            self.admin().rows(statement)
        self.recreate(
            databases,
            ["template0"] * len(databases),
            self.admin(origin.cluster).rows(SETTINGS, [list(self.not_stores)]),
        )
        containers = [cluster.running(self.service).id for cluster in (origin.cluster, self.cluster)]
        for database in databases:
            self.dump_and_restore(database["name"], *containers)
        self.watched = set()
        return []

    def dump_and_restore(self, name: str, source: str, target: str) -> None:
        login = ("--env", f"PGUSER={self.admin().user}", "--env", f"PGDATABASE={name}")
        dump = ["docker", "exec", *login, source, "pg_dump", "--format=custom", "--compress=0"]
        restore = ["docker", "exec", "-i", *login, target, "pg_restore", "--exit-on-error", "--dbname", ""]
        with subprocess.Popen(dump, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as dumping:
            result = subprocess.run(restore, stdin=dumping.stdout, capture_output=True, text=True, timeout=3600)
        if dumping.returncode or result.returncode:
            raise LabError(f"The database {name} could not be copied: {result.stderr.strip() or 'pg_dump failed'}")

    def save(self, checkpoint: str) -> None:
        databases = self.listed()
        for number, name in enumerate(database["name"] for database in databases):
            self.database(name).rows(FORGET_WRITES if name in self.watched else TRIGGERS)
            self.watched.add(name)
            copy = Identifier(saved_name(checkpoint, number))
            with self.admin().session() as cursor:
                cursor.execute(SQL("DROP DATABASE IF EXISTS {} WITH (FORCE)").format(copy))
                cursor.execute("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = %s", [name])
                cursor.execute(SQL("CREATE DATABASE {} TEMPLATE {}").format(copy, Identifier(name)))
        self.checkpoints[checkpoint] = databases, self.admin().rows(SETTINGS, [list(self.not_stores)])

    def restore(self, checkpoint: str) -> None:
        databases, settings = self.checkpoints[checkpoint]
        self.recreate(databases, [saved_name(checkpoint, number) for number in range(len(databases))], settings)
        self.watched = {database["name"] for database in databases}

    def saved(self, checkpoint: str, scratch: Scratch) -> Snapshot:
        snapshot: Snapshot = {}
        for number, database in enumerate(self.checkpoints[checkpoint][0]):
            copy = self.database(saved_name(checkpoint, number))
            snapshot |= table_rows.read(scratch, copy, self.prefix(database["name"]), lasting=True)
        return snapshot

    def see(self, scratch: Scratch, tries: list[Try]) -> Seen:
        seen = Seen()
        for name in (database["name"] for database in self.listed()):
            seen.snapshot |= table_rows.read(scratch, self.database(name), self.prefix(name))
            if name in self.watched:
                seen.writes += self.writes_to(name, tries)
            else:
                seen.not_judged.append(f"a crash at a write to the database {name}, which the run itself creates")
        return seen

    def writes_to(self, database: str, tries: list[Try]) -> Iterator[Write]:
        rows = self.database(database).rows(WRITES)
        known = next((row for row in rows if row["at"]), None)
        for row in rows if tries else ():
            # One that was rolled back is put beside the write before it.
            known = row if row["at"] else known
            time = (known["at"] if known else tries[0].started) + timedelta(microseconds=row["number"])
            author = author_of(known, tries) if known else None
            task, try_number = (author.task, author.number) if author else (None, None)
            kind, target = row["kind"] or "a write that was rolled back", self.prefix(database) + (row["target"] or "")
            yield Write(self, time, task, try_number, kind, target, (Way.CUT,), (database, row["number"]))

    @contextmanager
    def fail_at(self, write: Write, way: Way) -> Iterator[HasFired]:
        name, number = write.handle
        self.database(name).rows("UPDATE lab_drill.control SET cut_at = %s", [number])
        yield lambda: bool(self.database(name).rows("SELECT 1 FROM lab_drill.fired WHERE is_called"))

    def renumber(self) -> None:
        for name in self.watched:
            self.database(name).rows("UPDATE lab_drill.control SET skew = 7; SELECT lab_drill.skew_all()")


def saved_name(checkpoint: str, number: int) -> str:
    return f"lab_saved_{checkpoint}_{number}"


def author_of(write: Row, tries: list[Try]) -> Try | None:
    """Most clients send the name that lab_runtime gives them. For the others, only one task must have been running."""
    named = [one for one in tries if f"{one.number} {one.task}"[:LONGEST_CLIENT_NAME] == write["client"]]
    running = [one for one in tries if one.started <= write["at"] and (not one.ended or write["at"] <= one.ended)]
    return named[0] if named else running[0] if len(running) == 1 else None
