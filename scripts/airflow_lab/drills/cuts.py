"""Cuts the connection at a chosen write, whatever client the DAG uses. cuts.sql has the mechanism."""

from pathlib import Path

from airflow_lab.cluster.database import Database

MOST_CUTS = 12


def install(warehouse: Database) -> None:
    warehouse.rows((Path(__file__).parent / "cuts.sql").read_text())


def forget_writes(warehouse: Database) -> None:
    warehouse.rows("DELETE FROM lab_drill.writes; SELECT setval('lab_drill.counter', 1, false)")


def writes(warehouse: Database) -> list[str]:
    """What each write so far was. One that was rolled back has left only its number."""
    rows = warehouse.rows(
        """SELECT coalesce(statement, 'a write that was rolled back') AS statement
           FROM generate_series(1, (SELECT last_value FROM lab_drill.counter WHERE is_called)) AS number
           LEFT JOIN lab_drill.writes USING (number) ORDER BY number"""
    )
    return [row["statement"] for row in rows]


def arm(warehouse: Database, number: int) -> None:
    warehouse.rows("UPDATE lab_drill.control SET cut_at = %s", [number])


def fired(warehouse: Database) -> bool:
    return bool(warehouse.rows("SELECT 1 FROM lab_drill.fired WHERE is_called"))


def skew_sequences(warehouse: Database) -> None:
    warehouse.rows(
        "UPDATE lab_drill.control SET skew = 7; SELECT lab_drill.skew(oid) FROM lab_drill.relations WHERE kind = 'S'"
    )


def sample(statements: list[str]) -> list[int]:
    """Numbers from 1: the first, the last, the first of each kind, then evenly spread ones."""
    count = len(statements)
    if count <= MOST_CUTS:
        return list(range(1, count + 1))
    first_of_kind = [statements.index(statement) + 1 for statement in dict.fromkeys(statements)]
    spread = [1 + step * (count - 1) // (MOST_CUTS - 1) for step in range(MOST_CUTS)]
    middle_out = sorted(spread, key=lambda number: abs(2 * number - count))
    return sorted(list(dict.fromkeys([1, count, *first_of_kind, *middle_out]))[:MOST_CUTS])
