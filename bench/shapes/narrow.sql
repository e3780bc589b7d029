-- Two integers.
CREATE TABLE counters (id bigint PRIMARY KEY, quantity integer NOT NULL);

CREATE FUNCTION counter_rows(lo bigint, hi bigint) RETURNS SETOF counters LANGUAGE sql AS $$
    SELECT i, hashint8(i) & 65535 FROM generate_series(lo, hi) i
$$;
