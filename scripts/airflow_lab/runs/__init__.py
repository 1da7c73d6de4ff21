"""DAG runs: which to make, making them, and watching them end."""
