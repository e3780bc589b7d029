-- The orders, under their random uuid.
ALTER TABLE orders DROP CONSTRAINT orders_pkey, ADD PRIMARY KEY (public_id);
