// Command job runs a pipeline from a module of its own.
package main

import (
	"context"
	"log"
	"os"

	"tarn/pipeline"
	"tarn/source"
)

func main() {
	ctx := context.Background()
	p, err := pipeline.New(ctx, pipeline.Config{
		Source: source.Source{URL: os.Getenv("TARN_SOURCE")},
		Lake:   os.Getenv("TARN_LAKE"), Slot: os.Getenv("TARN_SLOT"), CacheDir: os.Getenv("TARN_CACHE_DIR"),
	})
	if err == nil {
		_, err = p.SyncOnce(ctx)
	}
	if err != nil {
		log.Fatal(err)
	}
}
