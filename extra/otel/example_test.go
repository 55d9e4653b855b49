package redlockotel_test

import (
	"context"
	"fmt"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/redlock/redlock"
	redlockotel "github.com/redlock/redlock/extra/otel"
	"github.com/redlock/redlock/redlocktest"
)

func ExampleInstrument() {
	nodes, err := redlocktest.Start(3)
	if err != nil {
		fmt.Println(err)
		return
	}
	defer nodes.Close()
	spans := tracetest.NewSpanRecorder() // in place of an exporter

	telemetry, err := redlockotel.Instrument(redlockotel.WithTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))))
	if err != nil {
		fmt.Println(err)
		return
	}
	ctx := context.Background()
	locker, err := redlock.Open(ctx, nodes.URLs(), telemetry)
	if err != nil {
		fmt.Println(err)
		return
	}
	defer locker.Close()

	fmt.Println(locker.Do(ctx, "report", func(context.Context, *redlock.Lease) error { return nil }))
	for _, span := range spans.Ended() {
		fmt.Println(span.Name())
	}
	// Output:
	// <nil>
	// redlock.acquire
	// redlock.hold
}
