package redlockgocron_test

import (
	"context"
	"fmt"
	"log"
	"sync"
	"time"

	"github.com/go-co-op/gocron/v2"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/election"
	redlockgocron "github.com/redlock/redlock/extra/gocron"
	"github.com/redlock/redlock/redlocktest"
)

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}

func ExampleLocker() {
	nodes := must(redlocktest.Start(3))
	defer nodes.Close()
	locker := must(redlock.Open(context.Background(), nodes.URLs()))
	defer locker.Close()

	jobs := must(redlockgocron.NewLocker(locker, 10*time.Second))
	scheduler := must(gocron.NewScheduler(gocron.WithDistributedLocker(jobs)))
	defer scheduler.Shutdown() //nolint:errcheck // the job has returned

	ran := make(chan error, 1)
	report := func(ctx context.Context) {
		ran <- jobs.Do(ctx, "report", func(_ context.Context, lease *redlock.Lease) error {
			fmt.Println("writing under the fence of", lease.Fence().Name)
			return nil
		})
	}
	must(scheduler.NewJob(gocron.CronJob("0 * * * *", false), gocron.NewTask(report),
		gocron.WithName("report"), gocron.WithStartAt(gocron.WithStartImmediately())))
	scheduler.Start()
	fmt.Println(<-ran)
	// Output:
	// writing under the fence of gocron:report
	// <nil>
}

func ExampleElector() {
	nodes := must(redlocktest.Start(3))
	defer nodes.Close()
	locker := must(redlock.Open(context.Background(), nodes.URLs()))
	defer locker.Close()

	elector := must(redlockgocron.NewElector(election.New(locker, "scheduler"), 50*time.Millisecond))
	ctx, resign := context.WithCancel(context.Background())
	var campaign sync.WaitGroup
	campaign.Go(func() { fmt.Println(elector.Run(ctx, "host-1")) })
	defer campaign.Wait()
	defer resign()

	scheduler := must(gocron.NewScheduler(gocron.WithDistributedElector(elector)))
	defer scheduler.Shutdown() //nolint:errcheck // the job is short

	fences := make(chan redlock.Fence)
	report := func(ctx context.Context) error {
		return elector.Do(ctx, func(ctx context.Context, lease *redlock.Lease) error {
			select {
			case fences <- lease.Fence():
			case <-ctx.Done():
			}
			return nil
		})
	}
	must(scheduler.NewJob(gocron.DurationJob(100*time.Millisecond), gocron.NewTask(report)))
	scheduler.Start()
	fmt.Println("writing under the fence of", (<-fences).Name)
	// Output:
	// writing under the fence of scheduler
	// context canceled
}
