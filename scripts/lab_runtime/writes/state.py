"""Notices a task's writes to Airflow's stored state. Each is a message to the task's supervisor."""

import sys
from collections.abc import Callable
from typing import Any

# The kind of write that each message is, and what it writes to. Older Airflows have only the first two.
WRITES = {
    "PutVariable": ("set", "Variable {key}"),
    "DeleteVariable": ("delete", "Variable {key}"),
    "SetTaskStateStore": ("set", "task state {key}"),
    "DeleteTaskStateStore": ("delete", "task state {key}"),
    "ClearTaskStateStore": ("clear", "task state"),
    "SetAssetStateStoreByName": ("set", "asset {name} state {key}"),
    "SetAssetStateStoreByUri": ("set", "asset {uri} state {key}"),
    "DeleteAssetStateStoreByName": ("delete", "asset {name} state {key}"),
    "DeleteAssetStateStoreByUri": ("delete", "asset {uri} state {key}"),
    "ClearAssetStateStoreByName": ("clear", "asset {name} state"),
    "ClearAssetStateStoreByUri": ("clear", "asset {uri} state"),
}


def before_each_write(tell: Callable[[str, str], None]) -> None:
    """Lasts for the life of this process."""
    comms = sys.modules.get("airflow.sdk.execution_time.comms")
    if comms is None:
        return
    send, asend = comms.CommsDecoder.send, comms.CommsDecoder.asend

    def notice(message: Any) -> None:
        if write := WRITES.get(type(message).__name__):
            kind, target = write
            tell(kind, target.format_map(vars(message)))

    def noticing_send(self: Any, msg: Any) -> Any:
        notice(msg)
        return send(self, msg)

    async def noticing_asend(self: Any, msg: Any) -> Any:
        notice(msg)
        return await asend(self, msg)

    comms.CommsDecoder.send, comms.CommsDecoder.asend = noticing_send, noticing_asend
