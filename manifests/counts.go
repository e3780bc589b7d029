package manifests

// Counts is a number of rows for each operation. Truncate counts tables and partitions that were emptied.
type Counts struct {
	Copy     int64 `json:"copy"`
	Insert   int64 `json:"insert"`
	Update   int64 `json:"update"`
	Delete   int64 `json:"delete"`
	Truncate int64 `json:"truncate"`
}

// Plus adds d.
func (c Counts) Plus(d Counts) Counts {
	return Counts{c.Copy + d.Copy, c.Insert + d.Insert, c.Update + d.Update, c.Delete + d.Delete, c.Truncate + d.Truncate}
}

// Past is by how much each count exceeds that of d.
func (c Counts) Past(d Counts) Counts {
	return Counts{
		max(c.Copy-d.Copy, 0), max(c.Insert-d.Insert, 0), max(c.Update-d.Update, 0), max(c.Delete-d.Delete, 0),
		max(c.Truncate-d.Truncate, 0),
	}
}
