package pipeline

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"tarn/compare"
	"tarn/fault"
	"tarn/internal/pause"
	"tarn/pipeline/cut"
	"tarn/snapshot"
	"tarn/source"
	"tarn/wal"
)

// Verification is what Verify found.
type Verification struct {
	Tables []VerifiedTable `json:"tables"`
}

// VerifiedTable is one table of a Verification.
type VerifiedTable struct {
	source.Name
	LSN   wal.LSN `json:"lsn"` // at which both sides were compared
	Equal bool    `json:"equal"`
	// Unverified says why it could not be compared.
	Unverified string `json:"unverified,omitempty"`
	// Damage is a difference that is no single row's, such as a file that cannot be read.
	Damage      string               `json:"damage,omitempty"`
	SourceRows  int64                `json:"source_rows"`
	LakeRows    int64                `json:"lake_rows"`
	Differences []compare.Difference `json:"differences,omitempty"`
	More        bool                 `json:"more,omitempty"` // than those
}

// Verify compares the tables that the patterns match, or all, with the source at one LSN while writes go on. It
// changes nothing and needs no leader. The error is of class fault.Difference if a table is not equal.
func (p *Pipeline) Verify(ctx context.Context, patterns []string) (*Verification, error) {
	names, err := p.mirrorsMatching(ctx, patterns)
	if err != nil {
		return nil, err
	}
	v := &Verification{Tables: []VerifiedTable{}}
	for tries := 1; len(names) > 0; tries++ {
		verified, err := p.verifyOnce(ctx, names)
		v.Tables = append(v.Tables, verified...)
		names = slices.DeleteFunc(names, func(name source.Name) bool {
			return slices.ContainsFunc(verified, func(t VerifiedTable) bool { return t.Name == name })
		})
		if err == nil {
			continue
		}
		if !isPatient(err) {
			return nil, err
		}
		wait := pause.Backoff(tries, time.Second, 10*time.Second)
		p.log.Info("verify will go on later", "cause", err, "in", wait)
		if !pause.For(ctx, wait) {
			return nil, ctx.Err()
		}
	}
	slices.SortFunc(v.Tables, func(a, b VerifiedTable) int { return a.Compare(b.Name) })
	return v, v.verdict()
}

// mirrorsMatching leaves out the tables that have only a change log.
func (p *Pipeline) mirrorsMatching(ctx context.Context, patterns []string) ([]source.Name, error) {
	checkpoint, err := p.lastCheckpoint(ctx)
	if err != nil {
		return nil, err
	}
	names, err := p.tablesIn(checkpoint, patterns)
	if err != nil || len(names) == 0 {
		return names, err
	}
	for _, entry := range checkpoint.Tables {
		if i := slices.Index(names, cut.NameOf(entry)); i >= 0 && entry.MetadataLocation == "" && entry.Exists() {
			p.log.Info("a table that has only a change log is not verified", "table", cut.NameOf(entry).String())
			names = slices.Delete(names, i, i+1)
		}
	}
	if len(names) == 0 {
		return nil, fault.Usage.Errorf("none of these tables has a mirror to verify: sync them with --mode both")
	}
	return names, nil
}

// isPatient reports whether a read only gave way to the application, or found the server full.
func isPatient(err error) bool {
	return errors.Is(err, snapshot.ErrInterrupted) || errors.Is(err, snapshot.ErrChanged) || source.IsBusy(err)
}

func (v *Verification) verdict() error {
	var unequal, unverified int
	for _, t := range v.Tables {
		if t.Unverified != "" {
			unverified++
		} else if !t.Equal {
			unequal++
		}
	}
	of := func(n int) string { return fmt.Sprintf("%d of %d tables", n, len(v.Tables)) }
	switch {
	case unequal > 0:
		return fault.Difference.Errorf("the lake differs from the source in %s: `tarn backfill TABLE` copies one again",
			of(unequal))
	case unverified > 0:
		return fault.Operator.Errorf("%s could not be verified: run `tarn sync` until they are live", of(unverified))
	}
	return nil
}

// verifyOnce returns the tables on which one snapshot gave an answer.
func (p *Pipeline) verifyOnce(ctx context.Context, names []source.Name) ([]VerifiedTable, error) {
	shadow, err := p.newShadow(ctx, names)
	if err != nil {
		return nil, err
	}
	defer shadow.close()
	var verified []VerifiedTable
	var checks []*tableCheck
	for _, name := range names {
		result := VerifiedTable{Name: name, LSN: shadow.snapshot.LSN}
		switch t := shadow.tables[name]; {
		case t == nil:
			result.Unverified = goneReason
		case t.cause != nil && isDamage(t.cause):
			result.Damage = t.cause.Error()
		case t.entry.State != cut.Live:
			result.Unverified = fmt.Sprintf("it is not live: %s", t.entry.Reason)
		default:
			checks = append(checks, &tableCheck{table: t, result: result})
			continue
		}
		verified = append(verified, result)
	}
	err = shadow.compare(checks)
	for _, check := range checks {
		if check.err == nil {
			verified = append(verified, check.result)
		}
	}
	return verified, err
}
