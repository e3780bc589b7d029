package sink

import (
	"tarn/manifests"
	"tarn/schema"
)

// CountOf counts changes as the source made them: an update is one, even if it changed the key.
func CountOf(ops []schema.Op) manifests.Counts {
	var n [schema.Delete + 1]int64
	for _, op := range ops {
		n[op]++
	}
	return manifests.Counts{Insert: n[schema.Insert], Update: n[schema.Update], Delete: n[schema.Delete]}
}

// CountCopied adds the rows of a copy's files to the next TakeCounts.
func (p *Part) CountCopied(files []manifests.File) {
	for _, file := range files {
		p.counts.Copy += file.Rows
	}
}

// TakeCounts returns what was applied and replayed since the last call.
func (p *Part) TakeCounts() (counts manifests.Counts) {
	counts, p.counts = p.counts, manifests.Counts{}
	return counts
}
