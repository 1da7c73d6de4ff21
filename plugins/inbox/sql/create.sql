-- IF NOT EXISTS does not protect two sessions that create the same schema at once.
SELECT pg_advisory_xact_lock(hashtext('inbox create'));
CREATE SCHEMA IF NOT EXISTS {schema};
CREATE TABLE {table} ({declarations})
