package main

import (
	"context"
	"os"
	"time"

	"tarn/fault"
	"tarn/pipeline/monitor"
	"tarn/wal"
)

type waitCommand struct {
	Table   []string      `arg:"" optional:"" help:"Tables that must be live, as patterns (default: all)."`
	LSN     *wal.LSN      `placeholder:"LSN" help:"Position to pass; needs no source (default: the source's present one)."`
	Timeout time.Duration `default:"10m" help:"How long to wait; 0 is for ever."`
	JSON    bool          `help:"Print the cut as JSON."`
}

func (c *waitCommand) Run(ctx context.Context, a *app) error {
	goal := monitor.Goal{Tables: splitAll(c.Table)}
	if c.LSN != nil {
		goal.LSN = max(*c.LSN, 1) // 0/0 is passed by any cut
	}
	if c.Timeout < 0 {
		return fault.Usage.Errorf("--timeout must not be negative")
	} else if c.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, c.Timeout)
		defer cancel()
	}
	cut, err := a.pipeline.Wait(ctx, goal)
	if err != nil {
		return err
	}
	a.log.Info("the lake has passed the position", "lsn", cut.LSN)
	if c.JSON {
		return writeJSON(os.Stdout, cut)
	}
	return nil
}
