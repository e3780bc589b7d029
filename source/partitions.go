package source

// Partitioned reports whether the table is mirrored, and keeps its rows in other relations.
func (t *Table) Partitioned() bool {
	return t.Shape != nil && (len(t.Heaps) != 1 || t.Heaps[0].OID != t.Shape.OID)
}

// Partitions returns the relations that hold the rows of the partitioned tables.
func (i *Inventory) Partitions() map[uint32]bool {
	oids := map[uint32]bool{}
	for _, t := range i.Tables {
		for _, heap := range t.Heaps {
			if t.Partitioned() {
				oids[heap.OID] = true
			}
		}
	}
	return oids
}

// Exists reports whether the catalog had a relation, selected or not.
func (i *Inventory) Exists(oid uint32) bool { return i.catalog.relations[oid] != nil }
