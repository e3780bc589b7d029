package pipeline

import (
	"cmp"
	"math"
	"time"

	"tarn/fault"
	"tarn/manifests"
)

// Never as PurgeAfter or ChangelogRetain lifts a limit that an earlier sync has set.
const Never = time.Duration(math.MaxInt64)

// policyFor returns the policy to work by. What the configuration leaves out stays as the checkpoint has it, since a
// default could expire history that the pipeline was told to keep, or keep rows that it was told to purge.
func (p *Pipeline) policyFor(checkpoint *manifests.Checkpoint) (manifests.Policy, error) {
	var last manifests.Policy
	if checkpoint != nil {
		last = checkpoint.Policy
	}
	c := &p.config
	// Without its catalog, tarn would commit beside the tables' true history.
	if last.Catalog != "" && c.Catalog.URI == "" {
		return last, fault.Usage.Errorf("this pipeline's tables are in the catalog %s: pass it with --catalog",
			last.Catalog)
	}
	policy := manifests.Policy{
		Retain: cmp.Or(c.Retain, last.Retain, DefaultRetain), Grace: cmp.Or(c.Grace, last.Grace, DefaultGrace),
		PurgeAfter: cmp.Or(c.PurgeAfter, last.PurgeAfter), FormatVersion: cmp.Or(c.FormatVersion, last.FormatVersion, 2),
		Catalog: c.Catalog.URI,
	}
	if policy.Purges = last.Purges || policy.PurgeAfter > 0; policy.PurgeAfter == Never {
		policy.PurgeAfter, policy.Purges = 0, false
	}
	if policy.ChangelogRetain = cmp.Or(c.ChangelogRetain, last.ChangelogRetain); policy.ChangelogRetain == Never {
		policy.ChangelogRetain = 0
	}
	return policy, nil
}

// lastingPolicy is the one to record. The times given to a command other than sync hold only for that run.
func (r *rounds) lastingPolicy() manifests.Policy {
	policy, last := r.policy, r.leader.checkpoint.Policy
	if r.job.selection == nil {
		policy.Retain, policy.Grace, policy.PurgeAfter = last.Retain, last.Grace, last.PurgeAfter
		policy.ChangelogRetain = last.ChangelogRetain
	}
	return policy
}
