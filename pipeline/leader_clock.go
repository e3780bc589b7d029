package pipeline

import (
	"context"
	"sync/atomic"
	"time"
)

// clock gives the times that go into the lake, on which expiry and the removal of files rest. A jump forwards would
// end every grace period at once, and leave times behind that hold up expiry until they have come. So the wall clock is
// read only when a session starts, checked against the source's, and the monotonic clock does the rest.
type clock struct{ setting atomic.Pointer[clockSetting] }

// clockTolerance is how far two clocks may be apart and still agree.
const clockTolerance = time.Minute

type clockSetting struct{ to, at time.Time }

func (c *clock) set(to time.Time) { c.setting.Store(&clockSetting{to.UTC(), time.Now()}) }

func (c *clock) now() time.Time { return c.after(0) }

func (c *clock) after(d time.Duration) time.Time {
	if s := c.setting.Load(); s != nil {
		return s.to.Add(time.Since(s.at) + d)
	}
	return time.Now().Add(d).UTC()
}

func (c *clock) until(at time.Time) time.Duration { return at.Sub(c.now()) }

func (c *clock) isDue(at time.Time) bool { return !at.IsZero() && c.until(at) <= 0 }

// setClock goes by this machine's clock if the source's agrees. Otherwise it takes the earlier, which removes nothing
// too soon, unless the last checkpoint shows that to be the one that is wrong.
func (l *leader) setClock(ctx context.Context) error {
	pulse, err := l.conn.Pulse(ctx, l.config.Slot)
	if err != nil {
		return err
	}
	here := l.config.Now().UTC()
	trusted, other := here, pulse.Time
	if trusted.Sub(other).Abs() > clockTolerance {
		if other.Before(trusted) {
			trusted, other = other, trusted
		}
		if l.checkpoint != nil && trusted.Before(l.checkpoint.Time.Add(-clockTolerance)) {
			trusted = other
		}
		l.log.Warn("the clocks of this machine and of the source disagree: set the one that is wrong",
			"here", here, "source", pulse.Time.UTC(), "going_by", trusted.UTC())
	}
	l.clock.set(trusted)
	return nil
}
