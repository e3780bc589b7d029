package main

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"tarn/internal/blackbox"
	"tarn/internal/pause"
)

//go:embed shop.sql
var shopSQL string

const (
	commitsToWatch = 6
	mirrorTimeout  = 2 * time.Minute
)

func (d demo) load(ctx context.Context) error {
	_, err := d.shop.Exec(ctx, shopSQL)
	return err
}

// mirror runs the shop and tarn side by side until a few commits have reached the lake.
func (d demo) mirror(ctx context.Context) error {
	heading("Mirroring while the shop sells, ships and refunds")
	fmt.Printf("$ tarn sync --source '%s' --lake %s --commit-interval 1s\n", d.tarn.Source, d.tarn.Lake)
	ctx, cancel := context.WithTimeoutCause(ctx, mirrorTimeout, errors.New("the lake has stopped changing"))
	defer cancel()
	seenEnough := errors.New("seen enough")
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return causeOr(ctx, d.trade(ctx)) })
	group.Go(func() error {
		_, err := blackbox.Output(d.tarn.Command(ctx, "sync", "--commit-interval", "1s"))
		return causeOr(ctx, cmp.Or(err, errors.New("tarn sync has ended by itself")))
	})
	group.Go(func() error { return causeOr(ctx, cmp.Or(d.watch(ctx), seenEnough)) })
	if err := group.Wait(); !errors.Is(err, seenEnough) {
		return err
	}
	return nil
}

// causeOr prefers the reason why ctx ended to the error that its ending brought about.
func causeOr(ctx context.Context, err error) error { return cmp.Or(context.Cause(ctx), err) }

// trade never abandons a transaction, which could otherwise commit after the totals were taken.
func (d demo) trade(ctx context.Context) error {
	conn, err := pgx.Connect(ctx, d.tarn.Source)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	for pause.For(ctx, time.Millisecond) {
		if _, err := conn.Exec(context.WithoutCancel(ctx), "CALL trade()"); err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (d demo) watch(ctx context.Context) error {
	orders, start := ledger{"orders", "amount"}, time.Now()
	var last totals
	for seen := 0; seen < commitsToWatch && pause.For(ctx, 200*time.Millisecond); {
		lake, err := orders.inLake(ctx, d.tarn.Lake)
		if err != nil {
			return err
		}
		if lake == last {
			continue
		}
		fmt.Printf("%5.1f s  the lake has %d orders worth %s\n", time.Since(start).Seconds(), lake.rows, lake.money())
		last = lake
		seen++
	}
	return ctx.Err()
}
