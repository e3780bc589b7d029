-- A random text key of about 100 bytes, which is half of the row.
CREATE TABLE pages (
    url        text PRIMARY KEY,
    quantity   integer NOT NULL,
    title      text NOT NULL,
    fetched_at timestamptz NOT NULL,
    score      double precision
);

CREATE FUNCTION page_url(i bigint) RETURNS text LANGUAGE sql IMMUTABLE AS $$
    SELECT 'https://shop.example.com/catalog/' || md5(i::text) || '/reviews?sort=newest&language=en&page=' || (i % 97)::text
$$;

CREATE FUNCTION page_rows(lo bigint, hi bigint) RETURNS SETOF pages LANGUAGE sql AS $$
    SELECT page_url(i), hashint8(i) & 1023, 'What buyers say about article ' || md5((-i)::text),
           to_timestamp(1767225600 + i), (hashint8(i) & 65535) / 64.0::float8
    FROM generate_series(lo, hi) i
$$;
