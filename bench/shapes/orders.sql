-- Sixteen mixed columns under a serial key, about 200 bytes a row.
CREATE TABLE orders (
    id          bigint PRIMARY KEY,
    customer_id integer NOT NULL,
    public_id   uuid NOT NULL,
    status      text NOT NULL,
    channel     varchar(16) NOT NULL,
    quantity    smallint NOT NULL,
    price       numeric(12,2) NOT NULL,
    tax         numeric(12,2),
    weight      double precision,
    gift        boolean NOT NULL,
    ship_on     date,
    created_at  timestamptz NOT NULL,
    updated_at  timestamptz NOT NULL,
    email       text NOT NULL,
    note        text,
    attrs       jsonb
);

CREATE FUNCTION order_rows(lo bigint, hi bigint) RETURNS SETOF orders LANGUAGE sql AS $$
    SELECT i, (h % 500000)::int, md5(i::text)::uuid,
           (ARRAY['new', 'paid', 'packed', 'shipped', 'returned'])[1 + h % 5],
           (ARRAY['web', 'store', 'phone'])[1 + h / 7 % 3],
           (1 + h / 11 % 20)::smallint, h / 13 % 100000 / 100.0,
           CASE WHEN h % 10 > 0 THEN h / 17 % 10000 / 100.0 END,
           h / 19 % 50000 / 1000.0::float8, h % 13 = 0,
           date '2026-01-01' + (h / 23 % 365)::int,
           timestamptz '2026-01-01 00:00+00' + i * interval '1.000003 s',
           timestamptz '2026-01-01 00:00+00' + (i + h % 86400) * interval '1.000003 s',
           'buyer' || h % 500000 || '@example.com',
           CASE WHEN h % 3 > 0 THEN 'leave at door ' || left(md5(h::text), 8 + (h % 24)::int) END,
           CASE WHEN h % 4 = 0 THEN jsonb_build_object('coupon', h % 997, 'rush', h % 8 = 0) END
    FROM generate_series(lo, hi) i, LATERAL (SELECT hashint8extended(i, 1) & x'7fffffffffff'::bigint AS h) x
$$;
