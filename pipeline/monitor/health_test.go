package monitor

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"tarn/source"
	"tarn/wal"
)

func TestHealthTellsQuietFromBehindFromStalledFromStopped(t *testing.T) {
	now, leader := time.Now(), &source.Leader{PID: 1}
	for _, c := range []struct {
		want               Health
		leader             *source.Leader
		lake, server       wal.LSN
		checkpointAge, lag time.Duration
	}{
		{Starting, leader, 0, 100, 0, 0},
		{Quiet, leader, 100, 100, time.Hour, time.Hour},
		{Quiet, leader, 120, 100, 0, 0}, // a checkpoint came between the two reads
		{Following, leader, 100, 200, 70 * time.Second, 70 * time.Second},
		{Behind, leader, 100, 200, time.Second, 10 * time.Minute},
		{Stalled, leader, 100, 200, 2 * time.Minute, 2 * time.Minute},
		{Stopped, nil, 100, 100, time.Second, time.Second},
	} {
		status := Status{LSN: c.lake, CheckpointAt: now.Add(-c.checkpointAge), Source: &SourceStatus{
			Time: now, LSN: c.server, Leader: c.leader, Slot: &SlotStatus{Confirmed: min(c.lake, c.server)},
		}}
		status.judge(now.Add(-c.lag), time.Minute)
		assert.Equal(t, c.want, status.Health)
		overLimit := c.want == Starting || c.want == Behind || c.want == Stalled
		assert.Equal(t, overLimit, status.Check(MaxLag{Time: 90 * time.Second}) != nil, c.want)
	}
}
