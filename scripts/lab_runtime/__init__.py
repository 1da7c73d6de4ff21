"""The lab inside its containers. It knows nothing of any particular DAG."""
