"""Airflow's Variables, and the state that it keeps for assets."""

import json
from contextlib import AbstractContextManager

from airflow_lab.cluster.database import Row
from airflow_lab.lab import Lab
from airflow_lab.stores.contents import Scratch, Snapshot
from airflow_lab.stores.store import HasFired, Seen, Store, Task, Try, Way, Write
from airflow_lab.stores.task_writes import TaskWrites


class Variables(Store):
    cursors = ("Variable *", "asset state *")

    def __init__(self, lab: Lab, journal: TaskWrites) -> None:
        self.lab, self.journal = lab, journal
        self.checkpoints: dict[str, tuple[Row, dict[str, str]]] = {}

    def values(self) -> dict[str, str]:
        """Variables are stored encrypted, so the API server reads them."""
        variables = self.lab.api.call("GET", "/lab/sandbox/variables")
        states = json.loads(self.lab.metadata.query("stored_state")[0]["asset_states"])
        named = {f"Variable {key}": value for key, value in variables.items()}
        return named | {f"asset state {state['asset_id']} {state['key']}": state["value"] for state in states}

    def copy_from(self, origin: Lab) -> list[str]:
        # Assets have other ids in the sandbox.
        (state,) = origin.metadata.query("stored_state")
        self.lab.metadata.query("replace_stored_state", variables=state["variables"], asset_states="[]")
        return ["the stored state of assets"] if json.loads(state["asset_states"]) else []

    def save(self, checkpoint: str) -> None:
        self.checkpoints[checkpoint] = self.lab.metadata.query("stored_state")[0], self.values()

    def restore(self, checkpoint: str) -> None:
        self.lab.metadata.query("replace_stored_state", **self.checkpoints[checkpoint][0])

    def saved(self, checkpoint: str, scratch: Scratch) -> Snapshot:
        return as_snapshot(self.checkpoints[checkpoint][1], scratch)

    def see(self, scratch: Scratch, tries: list[Try]) -> Seen:
        writes = [
            Write(
                self,
                one.time,
                Task(one.dag, one.task, one.map_index),
                one.try_number,
                one.kind,
                one.path,
                (Way.BEFORE,),
                one,
            )
            for one in self.journal.read()
            if one.store == "state"
        ]
        return Seen(as_snapshot(self.values(), scratch), writes)

    def fail_at(self, write: Write, way: Way) -> AbstractContextManager[HasFired]:
        return self.journal.arm(write.handle)


def as_snapshot(values: dict[str, str], scratch: Scratch) -> Snapshot:
    return {name: scratch.of_records([{"value": value}]) for name, value in values.items()}
