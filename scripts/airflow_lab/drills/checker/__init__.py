"""The checker: rules learnt from clean runs, and a pure comparison under them. It needs no Docker."""
