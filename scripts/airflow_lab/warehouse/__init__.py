"""The project's SQL for its own databases: migrations and checks."""
