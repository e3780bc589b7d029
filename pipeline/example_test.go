package pipeline_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"tarn/pipeline"
	"tarn/pipeline/monitor"
	"tarn/source"
)

// This is the job of `tarn sync --once --tag nightly --json`.
func ExamplePipeline_SyncAndTag() {
	ctx := context.Background()
	p, err := pipeline.New(ctx, pipeline.Config{
		Source:    source.Source{URL: os.Getenv("TARN_SOURCE")}, // such as postgres://app@db.example.com/shop
		Lake:      os.Getenv("TARN_LAKE"),                       // such as s3://bucket/lake
		Selection: source.Selection{Tables: []string{"public.*"}},
	})
	if err != nil {
		log.Fatal(err)
	}
	report, err := p.SyncAndTag(ctx, "nightly")
	if err != nil {
		log.Fatal(err)
	}
	for _, table := range report.Tables {
		fmt.Printf("%s gained %+v\n", table.Name, table.Rows)
	}
	for _, table := range report.Cut.Tables {
		fmt.Printf("%s is %s at %s\n", table.Name, table.State, table.MetadataLocation)
	}
}

// This is `tarn wait public.orders --timeout 1m`, for a program that runs beside `tarn sync`.
func ExamplePipeline_Wait() {
	p, err := pipeline.New(context.Background(), pipeline.Config{
		Source: source.Source{URL: os.Getenv("TARN_SOURCE")}, Lake: os.Getenv("TARN_LAKE"),
	})
	if err != nil {
		log.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	reached, err := p.Wait(ctx, monitor.Goal{Tables: []string{"public.orders"}})
	if cancel(); err != nil {
		log.Fatal(err)
	}
	fmt.Println("read", reached.Tables[0].MetadataLocation)
}
