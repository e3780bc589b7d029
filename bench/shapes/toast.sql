-- The same rows with and without 4 kB of text, which PostgreSQL keeps out of line.
CREATE TABLE documents (id bigint PRIMARY KEY, quantity integer NOT NULL, title text NOT NULL, body text NOT NULL);
ALTER TABLE documents ALTER body SET STORAGE EXTERNAL;

CREATE TABLE titles (id bigint PRIMARY KEY, quantity integer NOT NULL, title text NOT NULL);

CREATE FUNCTION title_rows(lo bigint, hi bigint) RETURNS SETOF titles LANGUAGE sql AS $$
    SELECT i, 0, 'document ' || md5(i::text) FROM generate_series(lo, hi) i
$$;

-- Bodies are cut from a megabyte of words. They compress to about a third, as prose does.
CREATE TEMPORARY TABLE corpus (words text);
ALTER TABLE corpus ALTER words SET STORAGE EXTERNAL;
INSERT INTO corpus SELECT string_agg(left(md5((hashint8(n) & 255)::text), 3 + (hashint8(n) & 7)), ' ')
FROM generate_series(1, 150000) n;

CREATE FUNCTION document_rows(lo bigint, hi bigint) RETURNS SETOF documents LANGUAGE sql AS $$
    SELECT t.*, convert_from(substr(words, 1 + (hashint8(id) & 1048575), 4096), 'UTF8')
    FROM title_rows(lo, hi) t, (SELECT convert_to(words, 'UTF8') AS words FROM corpus OFFSET 0) c
$$;
