-- How the source of a fixture came to be. Each paragraph is one transaction that starts at fixed OIDs and XIDs, and
-- makes its objects in an order that is the same in every version of PostgreSQL. The word sync ends a round.
CREATE SCHEMA two; CREATE SCHEMA three; CREATE TYPE mood AS ENUM ('calm', 'cross');

CREATE TABLE two.papers (id int, views int, body text, price numeric(9, 2), seen timestamptz, tags text[], mood mood);
ALTER TABLE two.papers ALTER body SET STORAGE EXTERNAL;
CREATE TABLE three.papers (LIKE two.papers INCLUDING STORAGE);
CREATE TABLE two."Visits/Day" (paper int, who text);
ALTER TABLE two."Visits/Day" REPLICA IDENTITY FULL;
CREATE TABLE three.events (id uuid, kind int) PARTITION BY HASH (id);
CREATE TABLE three.events_0 PARTITION OF three.events FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE three.events_1 PARTITION OF three.events FOR VALUES WITH (MODULUS 2, REMAINDER 1);
ALTER TABLE two.papers ALTER id SET NOT NULL;
ALTER TABLE three.papers ALTER id SET NOT NULL;
ALTER TABLE three.events ALTER id SET NOT NULL;

ALTER TABLE two.papers ADD PRIMARY KEY (id);
ALTER TABLE three.papers ADD PRIMARY KEY (id);
ALTER TABLE three.events ADD PRIMARY KEY (id);

CREATE PUBLICATION two FOR TABLE two.papers, two."Visits/Day";
COMMENT ON PUBLICATION two IS 'managed by tarn for slot two';
CREATE PUBLICATION three FOR TABLE three.papers, three.events_0, three.events_1;
COMMENT ON PUBLICATION three IS 'managed by tarn for slot three';
INSERT INTO two.papers SELECT g, 0, repeat(md5(g::text), 80), g / 4.0, '2024-02-29 12:00+00'::timestamptz + g * interval '1h',
	ARRAY['a', NULL, g::text], 'calm' FROM generate_series(1, 30) g;
UPDATE two.papers SET price = 'NaN', seen = 'infinity' WHERE id = 6;
INSERT INTO three.papers TABLE two.papers;
INSERT INTO two."Visits/Day" SELECT g % 5, 'reader' FROM generate_series(1, 20) g;
INSERT INTO three.events SELECT md5(g::text)::uuid, g FROM generate_series(1, 20) g;
-- sync

DELETE FROM two.papers WHERE id = 1; UPDATE two.papers SET views = 1, mood = 'cross' WHERE id = 2;
DELETE FROM three.papers WHERE id = 1; UPDATE three.papers SET views = 1, mood = 'cross' WHERE id = 2;
DELETE FROM two."Visits/Day" WHERE ctid = '(0,1)';
DELETE FROM three.events WHERE kind < 3;
-- sync --tag=kept

ALTER TABLE two.papers RENAME views TO reads; ALTER TABLE three.papers RENAME views TO reads;
ALTER TABLE two.papers ADD note text; ALTER TABLE three.papers ADD note text;

UPDATE two.papers SET note = 'new' WHERE id = 4; UPDATE three.papers SET note = 'new' WHERE id = 4;
-- sync
