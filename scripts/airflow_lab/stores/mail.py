"""The mail stand-in. Nobody can send a message exactly once, so mail is reported as a notice and fails nothing."""

from contextlib import AbstractContextManager

from airflow_lab.cluster.stand_ins.mail import Mail as Client
from airflow_lab.lab import Lab
from airflow_lab.stores.contents import Scratch, Snapshot
from airflow_lab.stores.store import HasFired, Seen, Store, Try, Way, Write


class Mail(Store):
    def __init__(self, client: Client) -> None:
        self.client = client

    def copy_from(self, origin: Lab) -> list[str]:
        return []

    def save(self, checkpoint: str) -> None:
        """A checkpoint has no messages."""

    def restore(self, checkpoint: str) -> None:
        self.client.clear()

    def saved(self, checkpoint: str, scratch: Scratch) -> Snapshot:
        return {}

    def see(self, scratch: Scratch, tries: list[Try]) -> Seen:
        count = len(self.client.messages())
        return Seen(notices=[f"{count} by mail"] if count else [])

    def fail_at(self, write: Write, way: Way) -> AbstractContextManager[HasFired]:
        raise ValueError("Mail lists no writes.")
