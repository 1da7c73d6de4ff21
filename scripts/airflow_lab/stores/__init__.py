"""The things that a DAG writes to, behind one interface (store.py), and their contents as rows."""
