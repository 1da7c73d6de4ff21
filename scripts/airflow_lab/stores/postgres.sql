-- Counts the write statements that reach a database, and cuts the connection at a chosen one.
-- Sequences keep the count and the proof, because they outlive the transaction that is cut.
CREATE SCHEMA lab_drill;
CREATE TABLE lab_drill.control AS SELECT 0 AS cut_at, 0 AS skew;
CREATE TABLE lab_drill.writes (number bigint, kind text, target text, client text, at timestamptz);
CREATE SEQUENCE lab_drill.counter;
CREATE SEQUENCE lab_drill.fired;

CREATE FUNCTION lab_drill.count_write(kind text, target text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    number bigint := nextval('lab_drill.counter');
BEGIN
    IF number = (SELECT cut_at FROM lab_drill.control) THEN
        PERFORM nextval('lab_drill.fired');
        PERFORM pg_terminate_backend(pg_backend_pid());
        PERFORM pg_sleep(60);
    END IF;
    INSERT INTO lab_drill.writes VALUES (number, kind, target, current_setting('application_name'), clock_timestamp());
END $$;

CREATE FUNCTION lab_drill.on_write() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER AS $$
DECLARE
    this text := statement_timestamp() || ' ' || TG_RELID;
BEGIN
    -- An upsert fires as an insert and then as an update, and a cascade from within its cause.
    IF pg_trigger_depth() = 1 AND NOT (TG_OP = 'UPDATE' AND this = coalesce(current_setting('lab_drill.insert', true), '')) THEN
        PERFORM lab_drill.count_write(TG_OP, TG_RELID::regclass::text);
    END IF;
    PERFORM set_config('lab_drill.insert', CASE TG_OP WHEN 'INSERT' THEN this ELSE '' END, true);
    RETURN NULL;
END $$;

CREATE FUNCTION lab_drill.watch(relation regclass) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM set_config('lab_drill.busy', 'on', true);
    EXECUTE format(
        'CREATE OR REPLACE TRIGGER lab_drill BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON %s '
        'FOR EACH STATEMENT EXECUTE FUNCTION lab_drill.on_write()', relation
    );
    -- Also where a bulk load has set session_replication_role to switch triggers off.
    EXECUTE format('ALTER TABLE %s ENABLE ALWAYS TRIGGER lab_drill', relation);
    PERFORM set_config('lab_drill.busy', '', true);
END $$;

-- Moves a sequence on. One clean run does that to all of them, which reveals the columns derived from them.
CREATE FUNCTION lab_drill.skew(relation regclass) RETURNS void LANGUAGE sql AS $$
    SELECT nextval(relation) FROM generate_series(1, (SELECT skew FROM lab_drill.control))
$$;

CREATE FUNCTION lab_drill.on_ddl() RETURNS event_trigger LANGUAGE plpgsql SECURITY DEFINER AS $$
DECLARE
    target text;
    temporary boolean;
BEGIN
    -- CREATE EXTENSION is one write, however many commands its script holds.
    IF current_setting('lab_drill.busy', true) = 'on'
        OR TG_TAG <> 'CREATE EXTENSION' AND EXISTS (SELECT FROM pg_event_trigger_ddl_commands() WHERE in_extension)
    THEN
        RETURN;
    END IF;
    SELECT min(objid::regclass::text) FILTER (WHERE object_type IN ('table', 'view')), bool_and(schema_name = 'pg_temp')
    INTO target, temporary FROM pg_event_trigger_ddl_commands();
    IF temporary THEN
        RETURN;
    END IF;
    PERFORM lab_drill.count_write(TG_TAG, target);
    PERFORM CASE object_type WHEN 'table' THEN lab_drill.watch(objid) ELSE lab_drill.skew(objid) END
    FROM pg_event_trigger_ddl_commands()
    WHERE command_tag IN ('CREATE TABLE', 'CREATE TABLE AS', 'SELECT INTO', 'CREATE SEQUENCE')
        AND object_type IN ('table', 'sequence');
END $$;

CREATE VIEW lab_drill.relations AS
SELECT c.oid, c.relkind AS kind
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE n.nspname !~ '^(pg_.*|information_schema|lab_drill)$';

CREATE FUNCTION lab_drill.skew_all() RETURNS SETOF void LANGUAGE sql AS $$
    SELECT lab_drill.skew(oid) FROM lab_drill.relations WHERE kind = 'S'
$$;

SELECT lab_drill.watch(oid) FROM lab_drill.relations WHERE kind IN ('r', 'p');
CREATE EVENT TRIGGER lab_drill ON ddl_command_end EXECUTE FUNCTION lab_drill.on_ddl();
