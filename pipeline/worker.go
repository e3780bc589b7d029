package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"tarn/fault"
	"tarn/snapshot"
	"tarn/store"
)

// Work reads for the shared copy that Config.Share names: of its tasks, those whose number leaves index when divided by
// count. It returns when they are delivered, or the copy is over. It may start before the coordinator, and may be
// killed, run again or run twice at once.
func (p *Pipeline) Work(ctx context.Context, index, count int) error {
	if _, err := p.config.sharing(); err != nil {
		return err
	} else if p.config.Share == "" {
		return fault.Usage.Errorf("no shared copy: pass --share with the name that the coordinator is given")
	} else if index < 0 || index >= count {
		return fault.Usage.Errorf("--index must be from 0 to one less than --count, the number of workers")
	}
	conn, err := p.config.Source.Connect(ctx)
	if err != nil {
		return err
	}
	charset, err := conn.Charset(ctx)
	if conn.Close(); err != nil {
		return err
	}
	w := &worker{
		Pipeline: p, index: index, count: count, board: p.board(p.config.Share), reader: p.newReader(charset),
		plans: map[string]*standing{},
	}
	w.log.Info("waiting for a plan", "share", p.config.Share, "index", index, "count", count)
	if err := w.run(ctx); err != nil {
		return err
	}
	w.log.Info("nothing is left for this worker", "tasks", w.tasks.Load(), "rows", w.rows.Load())
	return nil
}

type worker struct {
	*Pipeline
	index, count int
	board        board
	reader       *snapshot.Reader

	plans       map[string]*standing // by id
	tasks, rows atomic.Int64         // delivered
}

// standing is where a worker stands with one plan.
type standing struct {
	done bool // all of its tasks have a delivery, or were withdrawn
	gone bool // the snapshot is
	// sequel is set if a part will have to be read again, under another plan.
	sequel atomic.Bool
}

// notices is what a coordinator has posted.
type notices struct {
	finished bool
	plans    []store.Object // oldest first
	keys     []string
}

func (w *worker) readNotices(ctx context.Context) (n notices, err error) {
	for object, err := range w.store.List(ctx, w.board.notices()) {
		if err != nil {
			return n, err
		}
		n.keys, n.finished = append(n.keys, object.Key), n.finished || object.Key == w.board.finished()
		if path.Ext(object.Key) == ".json" {
			n.plans = append(n.plans, object)
		}
	}
	slices.SortStableFunc(n.plans, func(a, b store.Object) int { return a.Modified.Compare(b.Modified) })
	return n, nil
}

func idOfPlan(object store.Object) string { return strings.TrimSuffix(path.Base(object.Key), ".json") }

// run makes passes until one finds nothing left, or none has achieved anything for the timeout.
func (w *worker) run(ctx context.Context) error {
	progress := func() int64 { return w.tasks.Load() + int64(len(w.plans)) }
	for idle, since := 1, time.Now(); ; idle++ {
		before := progress()
		over, err := w.pass(ctx)
		if progress() != before {
			idle, since = 1, time.Now()
		}
		switch {
		case over:
			return nil
		case ctx.Err() != nil:
			return errors.New("stopped before its share was copied; what it has delivered is kept")
		case err != nil && fault.ClassOf(err) != fault.Transient:
			return err
		case time.Since(since) > w.config.ShareTimeout:
			return cmp.Or(err, w.overdue())
		case err != nil:
			w.log.Info("some tasks will be tried again", "cause", err)
			pause(ctx, backoff(idle, time.Second, 10*time.Second))
		default:
			pause(ctx, backoff(idle, 100*time.Millisecond, time.Second))
		}
	}
}

// overdue is the outcome of a wait in vain, which is no failure for a worker that has done all that it was given.
func (w *worker) overdue() error {
	if len(w.plans) == 0 {
		return fmt.Errorf("no plan for the shared copy %q came within %v: start `tarn sync --once` or `tarn backfill` "+
			"with the same --share, --slot and --lake, or raise --share-timeout", w.config.Share, w.config.ShareTimeout)
	}
	for _, plan := range w.plans {
		if plan.done {
			return nil
		}
	}
	return fmt.Errorf("the snapshot of the shared copy %q is gone, and no new plan came within %v: start the "+
		"coordinator again, and see that --source leads to the very server that it reads",
		w.config.Share, w.config.ShareTimeout)
}

// pass works on each plan that is posted, and reports whether no more is to be expected.
func (w *worker) pass(ctx context.Context) (over bool, err error) {
	posted, err := w.readNotices(ctx)
	if err != nil || posted.finished {
		return err == nil, err
	}
	worked := false
	for _, object := range posted.plans {
		id := idOfPlan(object)
		if w.plans[id] == nil {
			w.plans[id] = &standing{}
		}
		state := w.plans[id]
		if !state.done && !state.gone {
			worked, err = true, errors.Join(err, w.workOn(ctx, object, state))
		}
		if !state.gone { // the newest plan tells
			over = !state.sequel.Load() && !slices.ContainsFunc(posted.keys, func(key string) bool {
				return key != object.Key && strings.HasPrefix(path.Base(key), id)
			})
		}
	}
	// What was posted while it worked takes another pass to see.
	return over && !worked, err
}

func (w *worker) workOn(ctx context.Context, object store.Object, state *standing) error {
	plan, err := w.readPlan(ctx, object)
	if err == nil {
		err = w.takeShift(ctx, idOfPlan(object), plan, state)
	}
	if errors.Is(err, snapshot.ErrGone) {
		w.log.Info("the coordinator has let go of its snapshot; waiting for another plan")
		state.gone = true
		return nil
	}
	state.done = err == nil
	return err
}

func (w *worker) readPlan(ctx context.Context, object store.Object) (*plan, error) {
	var encoded []byte
	var err error
	if object.Size <= maxPlanBytes {
		if encoded, err = w.store.Get(ctx, object.Key); errors.Is(err, fs.ErrNotExist) {
			return nil, snapshot.ErrGone
		} else if err != nil {
			return nil, err
		}
	}
	plan, err := decodePlan(idOfPlan(object), encoded)
	if err != nil {
		return nil, fault.Operator.Errorf("cannot use the plan %s: %w", w.store.URL(object.Key), err)
	}
	return plan, nil
}
