-- The orders, with no key. The index is only for finding the rows to change.
ALTER TABLE orders DROP CONSTRAINT orders_pkey, REPLICA IDENTITY FULL;
CREATE INDEX ON orders (id);
