"""Python's garbage collector, set for services that import much and then keep it."""

import gc


def while_starting() -> None:
    """Starting makes a million objects that all stay; the default would scan them hundreds of times."""
    gc.set_threshold(100_000, 20, 100)


def once_started() -> None:
    """What is there now is never scanned again, so it is cheap to collect the rest often."""
    gc.freeze()
    gc.set_threshold(5_000, 20, 100)
