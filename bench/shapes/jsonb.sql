-- A document of about 8 kB a row, which PostgreSQL keeps out of line. There are 500 kinds.
CREATE TABLE events (id bigint PRIMARY KEY, quantity integer NOT NULL, payload jsonb NOT NULL);
ALTER TABLE events ALTER payload SET STORAGE EXTERNAL;

CREATE TEMPORARY TABLE payloads AS
    SELECT kind, jsonb_object_agg('field' || n, jsonb_build_object('sum', md5(kind || '/' || n), 'position', n)) AS payload
    FROM generate_series(0, 499) kind, generate_series(1, 100) n GROUP BY kind;

CREATE FUNCTION event_rows(lo bigint, hi bigint) RETURNS SETOF events LANGUAGE sql AS $$
    SELECT i, 0, payload || jsonb_build_object('event', i) FROM generate_series(lo, hi) i JOIN payloads ON kind = i % 500
$$;
