-- Twenty integers and five texts a row, in two arrays.
CREATE TABLE baskets (id bigint PRIMARY KEY, quantity integer NOT NULL, articles integer[] NOT NULL, tags text[]);

CREATE FUNCTION basket_rows(lo bigint, hi bigint) RETURNS SETOF baskets LANGUAGE sql AS $$
    SELECT i, 20, ARRAY(SELECT hashint8(i * 20 + n) & 1048575 FROM generate_series(1, 20) n),
           ARRAY(SELECT 'tag ' || (hashint8(i * 5 + n) & 1023) FROM generate_series(1, 5) n)
    FROM generate_series(lo, hi) i
$$;
