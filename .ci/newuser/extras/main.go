// Extras takes a scheduled job's lock on a Locker with telemetry.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/redlock/redlock"
	redlockgocron "github.com/redlock/redlock/extra/gocron"
	redlockotel "github.com/redlock/redlock/extra/otel"
)

func main() {
	ctx := context.Background()
	telemetry, err := redlockotel.Instrument()
	if err != nil {
		log.Fatal(err)
	}
	locker, err := redlock.Open(ctx, os.Args[1:], telemetry)
	if err != nil {
		log.Fatal(err)
	}
	defer locker.Close()
	jobs, err := redlockgocron.NewLocker(locker, 10*time.Second)
	if err != nil {
		log.Print(err)
		return
	}
	_, first := jobs.Lock(ctx, "report")
	_, second := jobs.Lock(ctx, "report")
	fmt.Println("first", first, "second held", errors.Is(second, redlock.ErrHeld))
}
