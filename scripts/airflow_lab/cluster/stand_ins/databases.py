"""The Postgres server that holds a project's own databases, from the host."""

from dataclasses import dataclass, replace

from psycopg2.sql import SQL, Identifier, Literal

from airflow_lab.cluster.database import Cursor, Database, DatabaseDown, fetch
from airflow_lab.errors import unknown
from airflow_lab.project.stand_ins import LAB_ROLE, Postgres

ANY_PASSWORD = f"{LAB_ROLE}_any_password"
"""The server's login rules let this role's members in with any password, from inside the cluster."""


@dataclass(frozen=True)
class Databases:
    own: Database
    """The lab's superuser, in a database that is none of the project's."""
    declared: tuple[Postgres, ...]

    @property
    def names(self) -> list[str]:
        return sorted({each.database for each in self.declared})

    def database(self, name: str) -> Database:
        if name not in self.names:
            raise unknown("database", name, self.names)
        return replace(self.own, name=name)

    def is_ready(self) -> bool:
        try:
            self.own.rows("SELECT 1")
        except DatabaseDown:
            return False
        return True

    def prepare(self) -> None:
        """Creates the logins and databases that are missing, and sets the passwords. Drops nothing."""
        with self.own.session() as cursor:
            # Two commands at once take turns. The lock ends with the session.
            cursor.execute("SELECT pg_advisory_lock(1)")
            users = sorted({each.user for each in self.declared})
            roles = {row["rolname"] for row in fetch(cursor, "SELECT rolname FROM pg_roles")}
            for role in {ANY_PASSWORD, *users} - roles:
                cursor.execute(SQL("CREATE ROLE {}").format(Identifier(role)))
            for user in users:
                set_login(cursor, user, {each.password for each in self.declared if each.user == user})
            existing = {row["datname"] for row in fetch(cursor, "SELECT datname FROM pg_database")}
            for each in self.declared:
                if each.database not in existing:
                    create = SQL("CREATE DATABASE {} OWNER {}")
                    cursor.execute(create.format(Identifier(each.database), Identifier(each.user)))
                    existing.add(each.database)


def set_login(cursor: Cursor, user: str, passwords: set[str]) -> None:
    """A superuser, as POSTGRES_USER is in Postgres's official image."""
    role, group = Identifier(user), Identifier(ANY_PASSWORD)
    cursor.execute(SQL("ALTER ROLE {} LOGIN SUPERUSER CREATEDB CREATEROLE REPLICATION BYPASSRLS").format(role))
    # Postgres keeps one password for a role, so a user who is declared with two has to be let in with any.
    if len(passwords) > 1 or "" in passwords:
        cursor.execute(SQL("GRANT {} TO {}").format(group, role))
    else:
        cursor.execute(SQL("ALTER ROLE {} PASSWORD {}").format(role, Literal(min(passwords))))
        cursor.execute(SQL("REVOKE {} FROM {}").format(group, role))
