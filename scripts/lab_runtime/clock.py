"""Puts one task's clock days ahead, while Airflow's own stays right.

A sandbox's workers preload libfaketime, which adds the offset in FAKETIME to every reading of the date. A task's
process changes only its own environment, so its supervisor, which sends the heartbeats and holds the token, is not
affected. Neither are timeouts: they use the monotonic clock.
"""

import inspect
import os
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from lab_runtime.paths import SHARED, days_ahead

# The dates in a task's messages that Airflow stores or waits for.
DATES = ("end_date", "reschedule_date", "expires_at", "logical_date", "run_after")
LIBFAKETIME_SETTINGS = ("LD_PRELOAD", "FAKETIME", "NO_FAKE_STAT")


def shift_if_asked(shared: Path = SHARED) -> None:
    """For the rest of this process's life, and its children's. Call it before the DAG's file is read."""
    days = days_ahead(shared)
    offset = f"+{days}d"
    if not days or os.environ.get("FAKETIME") == offset:
        return
    now = datetime.now(UTC)
    os.environ["FAKETIME"] = offset
    shift = timedelta(days=days)
    if datetime.now(UTC) - now < shift / 2:
        # Otherwise the trial would pass without having tried anything.
        raise RuntimeError("The clock cannot be shifted: this worker has not preloaded libfaketime.")
    pass_on_to_children()
    keep_airflows_dates_right(shift)


def pass_on_to_children() -> None:
    """A command that is given an environment of its own, as by BashOperator's `env`, would lose the shift."""
    needed = {name: value for name, value in os.environ.items() if name.startswith(LIBFAKETIME_SETTINGS)}
    start = subprocess.Popen.__init__
    signature = inspect.signature(start)

    def start_shifted(*arguments: Any, **options: Any) -> None:
        call = signature.bind(*arguments, **options)
        if (given := call.arguments.get("env")) is not None:
            call.arguments["env"] = {**needed, **given}
        start(*call.args, **call.kwargs)

    subprocess.Popen.__init__ = start_shifted  # type: ignore[method-assign]


def keep_airflows_dates_right(shift: timedelta) -> None:
    """Translates between the two clocks, in what the task and its supervisor tell each other."""
    from airflow.sdk.execution_time.comms import CommsDecoder, DeferTask, TaskRescheduleStartDate
    from airflow.sdk.serde import deserialize, serialize

    send = CommsDecoder.send

    def unshifted(date: Any) -> Any:
        # A date that is not well in the real future did not come from the shifted clock.
        is_shifted = isinstance(date, datetime) and date.timestamp() > (datetime.now(UTC) - shift / 2).timestamp()
        return date - shift if is_shifted else date

    def send_real_dates(self: Any, msg: Any) -> Any:
        msg = msg.model_copy(update={name: unshifted(getattr(msg, name)) for name in DATES if getattr(msg, name, None)})
        if isinstance(msg, DeferTask) and msg.trigger_kwargs and "moment" in msg.trigger_kwargs:
            # The triggerer would wait for it by the real clock.
            moment: Any = msg.trigger_kwargs["moment"]
            moment = serialize(unshifted(deserialize(moment)))
            msg.trigger_kwargs = msg.trigger_kwargs | {"moment": moment}
        reply = send(self, msg)
        if isinstance(reply, TaskRescheduleStartDate) and reply.start_date:
            # A sensor would otherwise think that it has been waiting for days, and time out.
            reply.start_date += shift
        return reply

    CommsDecoder.send = send_real_dates  # type: ignore[method-assign]
