"""A sealed, disposable copy of a lab, for drills and tests."""
