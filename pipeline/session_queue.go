package pipeline

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

// queue runs tasks in order on one goroutine. Adding blocks while those that wait hold too much memory. The first
// error ends the session, and later tasks are dropped.
type queue struct {
	ctx     context.Context // the session's, for tasks that the decoder adds without one
	tasks   chan task
	memory  *semaphore.Weighted
	limit   int64
	pending sync.WaitGroup
	worker  sync.WaitGroup
	waited  time.Duration // in the last drain
}

type task struct {
	size int64
	run  func(context.Context) error
}

func newQueue(ctx context.Context, limit int64, abort func(error)) *queue {
	q := &queue{ctx: ctx, tasks: make(chan task, 4096), memory: semaphore.NewWeighted(limit), limit: limit}
	q.worker.Go(func() {
		for t := range q.tasks {
			if ctx.Err() == nil {
				if err := t.run(ctx); err != nil {
					abort(err)
				}
			}
			q.memory.Release(t.size)
			q.pending.Done()
		}
	})
	return q
}

// add takes a task that holds size bytes. One that is larger than the limit waits until it is alone.
func (q *queue) add(size int, run func(context.Context) error) {
	t := task{min(int64(size), q.limit), run}
	if q.memory.Acquire(q.ctx, t.size) == nil {
		q.pending.Add(1)
		q.tasks <- t
	}
}

// drain waits for every task, and returns why the session ended if it has.
func (q *queue) drain() error {
	began := time.Now()
	q.pending.Wait()
	q.waited = time.Since(began)
	return context.Cause(q.ctx)
}

func (q *queue) close() {
	close(q.tasks)
	q.worker.Wait()
}
