"""Crash drills: a workload (the DAG), faults (the scenarios) and a checker (the comparison)."""
