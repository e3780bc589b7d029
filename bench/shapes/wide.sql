-- 200 columns, of which a quarter each are integers, decimals, times and short texts.
DO $do$
DECLARE
    definitions text;
    expressions text;
BEGIN
    SELECT string_agg(format('c%s %s', n, (ARRAY['integer', 'numeric(12,2)', 'timestamptz', 'text'])[1 + n % 4]), ', '),
           string_agg(format((ARRAY[
               '(h / %s %% 100000)::int', 'h / %s %% 100000 / 100.0', 'to_timestamp(1767225600 + h / %s %% 30000000)',
               '''value '' || h / %s %% 1000'])[1 + n % 4], n * n), ', ')
    INTO definitions, expressions FROM generate_series(3, 200) n;
    EXECUTE format('CREATE TABLE profiles (id bigint PRIMARY KEY, quantity integer NOT NULL, %s)', definitions);
    EXECUTE format($f$
        CREATE FUNCTION profile_rows(lo bigint, hi bigint) RETURNS SETOF profiles LANGUAGE sql AS $$
            SELECT i, 0, %s FROM (
                SELECT i, hashint8extended(i, 1) & x'7fffffffffff'::bigint AS h FROM generate_series(lo, hi) i OFFSET 0
            ) x
        $$ $f$, expressions);
END $do$;
