package main

import "context"

type workerCommand struct {
	Index int `placeholder:"I" help:"Which worker this is, from 0."`
	Count int `placeholder:"N" help:"How many workers there are."`
}

func (c *workerCommand) Run(ctx context.Context, a *app) error {
	return a.pipeline.Work(ctx, c.Index, c.Count)
}
