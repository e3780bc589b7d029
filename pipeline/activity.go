package pipeline

import (
	"sync"
	"time"

	"tarn/manifests"
	"tarn/pipeline/cut"
	"tarn/snapshot"
	"tarn/source"
	"tarn/wal"
)

// Activity is what this process is doing now, for progress bars and metrics.
type Activity struct {
	// Leading is set while it streams. Otherwise it is starting, waiting for another leader or about to retry.
	Leading bool
	// Contact is when it last heard from the source, leading or not. Failure is why it is about to retry.
	Contact time.Time
	Failure string

	LSN          wal.LSN // of the last checkpoint
	CheckpointAt time.Time
	CurrentAt    time.Time // the lake has all that was committed before
	SourceLSN    wal.LSN
	Slot         *source.Slot // as last seen by a leader

	// These count from the start of the process.
	Rounds, Retries, Changes, ChangeBytes int64

	Tables []TableActivity
}

// TableActivity is one table of an Activity.
type TableActivity struct {
	Name   source.Name
	State  cut.State
	Reason string
	// Progress is set while the table is being copied.
	Progress *manifests.Progress

	reads []read
}

// read is one part's share of a table's progress.
type read struct {
	progress *snapshot.Progress
	pages    int64 // stands in until the part's size is known
}

// Activity makes no request.
func (p *Pipeline) Activity() Activity {
	p.activity.mu.Lock()
	defer p.activity.mu.Unlock()
	now := p.activity.now
	now.Tables = make([]TableActivity, len(now.Tables))
	for i, table := range p.activity.now.Tables {
		if now.Tables[i] = table; table.reads != nil {
			now.Tables[i].Progress = progressOf(table.reads)
		}
	}
	return now
}

func progressOf(reads []read) *manifests.Progress {
	if reads == nil {
		return nil
	}
	var progress manifests.Progress
	var done, total int64
	for _, r := range reads {
		progress.Rows += r.progress.Rows.Load()
		done += r.progress.Blocks.Load()
		if blocks := r.progress.TotalBlocks.Load(); blocks > 0 {
			total += blocks
		} else {
			total += r.pages
		}
	}
	progress.Fraction = float64(done) / float64(max(total, 1))
	return &progress
}

type activity struct {
	mu  sync.Mutex
	now Activity
}

func (a *activity) update(change func(*Activity)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	change(&a.now)
}

// observe takes the state from a checkpoint, this process's or the leader's.
func (a *activity) observe(checkpoint *manifests.Checkpoint) {
	tables := make([]TableActivity, len(checkpoint.Tables))
	for i, entry := range checkpoint.Tables {
		tables[i] = TableActivity{Name: cut.NameOf(entry), State: entry.State, Reason: entry.Reason, Progress: entry.Progress}
	}
	a.update(func(now *Activity) {
		now.LSN, now.CheckpointAt, now.CurrentAt, now.Tables = checkpoint.LSN, checkpoint.Time, checkpoint.CurrentAt, tables
	})
}
