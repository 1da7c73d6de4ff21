"""Failures, sorted by whether trying again can help."""


class SourceUnavailable(Exception):
    """The source did not deliver the file this time. A retry may."""


class UnusableData(Exception):
    """The input itself is wrong. A retry would fail in the same way."""


class SuspectMonth(Exception):
    """A month is readable but outside its quality limits."""
