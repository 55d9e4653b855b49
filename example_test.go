//nolint:errcheck // a deferred Release has nobody to report to
package redlock_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/redlocktest"
)

// exampleLocker opens a Locker on three embedded nodes. A service gives Open the URLs of its servers.
func exampleLocker(opts ...redlock.Option) (locker *redlock.Locker, nodes *redlocktest.Nodes, stop func()) {
	nodes, err := redlocktest.Start(3)
	if err != nil {
		log.Fatal(err)
	}
	locker, err = redlock.Open(context.Background(), nodes.URLs(), opts...)
	if err != nil {
		log.Fatal(err)
	}
	return locker, nodes, func() {
		_ = locker.Close()
		nodes.Close()
	}
}

func ExampleLocker_Do() {
	ctx := context.Background()
	locker, _, stop := exampleLocker()
	defer stop()

	err := locker.Do(ctx, "invoice:42", func(ctx context.Context, lease *redlock.Lease) error {
		// Pass ctx to the work, and show the fence to the store.
		fmt.Println("holding", lease.Fence().Name)
		return ctx.Err()
	})
	fmt.Println("error:", err)
	// Output:
	// holding invoice:42
	// error: <nil>
}

func ExampleLocker_Acquire() {
	ctx := context.Background()
	locker, _, stop := exampleLocker()
	defer stop()

	first, err := locker.Acquire(ctx, "job")
	if err != nil {
		fmt.Println(err)
		return
	}
	time.AfterFunc(50*time.Millisecond, func() { _ = first.Release() })

	wait, cancel := context.WithTimeout(ctx, time.Minute) // bounds the wait, not the hold
	defer cancel()
	second, err := locker.Acquire(wait, "job")
	if err != nil {
		fmt.Println(err)
		return
	}
	defer second.Release()
	fmt.Println("the token rose:", second.Token() > first.Token())
	// Output:
	// the token rose: true
}

func ExampleLocker_TryAcquire() {
	ctx := context.Background()
	locker, _, stop := exampleLocker()
	defer stop()

	lease, err := locker.TryAcquire(ctx, "submit:7")
	if err != nil {
		fmt.Println(err)
		return
	}
	defer lease.Release()

	_, err = locker.TryAcquire(ctx, "submit:7")
	fmt.Println("a duplicate:", errors.Is(err, redlock.ErrHeld))
	// Output:
	// a duplicate: true
}

func ExampleWrap() {
	ctx := context.Background()
	locker, _, stop := exampleLocker()
	defer stop()

	ship := redlock.Wrap(locker,
		func(order string) string { return redlock.JoinName("order", order) },
		func(_ context.Context, order string) (string, error) { return "shipped " + order, nil },
	)
	fmt.Println(ship(ctx, "A-17"))
	// Output:
	// shipped A-17 <nil>
}

func ExampleJoinName() {
	fmt.Println(redlock.JoinName("a:b", "c"))
	fmt.Println(redlock.JoinName("a", "b:c"))
	// Output:
	// a\:b:c
	// a:b\:c
}

// The TTL need not cover the work: the lease is renewed while it runs.
func ExampleWithTTL() {
	ctx := context.Background()
	locker, _, stop := exampleLocker()
	defer stop()

	err := locker.Do(ctx, "report", func(ctx context.Context, _ *redlock.Lease) error {
		time.Sleep(2100 * time.Millisecond)
		fmt.Println("still held:", ctx.Err() == nil)
		return nil
	}, redlock.WithTTL(2*time.Second))
	fmt.Println("error:", err)
	// Output:
	// still held: true
	// error: <nil>
}

func ExampleWithGrace() {
	locker, nodes, stop := exampleLocker()
	defer stop()

	// The work needs half a second to stop, and gets it before a rival can start.
	err := locker.Do(context.Background(), "import", func(ctx context.Context, _ *redlock.Lease) error {
		nodes.Stop(0)
		nodes.Stop(1)
		<-ctx.Done()
		return nil
	}, redlock.WithTTL(1500*time.Millisecond), redlock.WithGrace(500*time.Millisecond))
	fmt.Println("lost:", errors.Is(err, redlock.ErrLost))
	// Output: lost: true
}

func ExampleWithoutWaiting() {
	ctx := context.Background()
	locker, _, stop := exampleLocker()
	defer stop()

	running, err := locker.Acquire(ctx, "report")
	if err != nil {
		fmt.Println(err)
		return
	}
	defer running.Release()

	err = locker.Do(ctx, "report", func(context.Context, *redlock.Lease) error { return nil }, redlock.WithoutWaiting())
	fmt.Println("skipped:", errors.Is(err, redlock.ErrHeld))
	// Output: skipped: true
}

func ExampleWithoutRenewal() {
	ctx := context.Background()
	locker, _, stop := exampleLocker()
	defer stop()

	lease, err := locker.Acquire(ctx, "import", redlock.WithoutRenewal(), redlock.WithTTL(10*time.Second))
	if err != nil {
		fmt.Println(err)
		return
	}
	defer lease.Release()

	for chunk := range 2 {
		if err := lease.Extend(ctx); err != nil { // only progress keeps the lock
			fmt.Println(err)
			return
		}
		fmt.Println("imported chunk", chunk)
	}
	// Output:
	// imported chunk 0
	// imported chunk 1
}

func ExampleWithMaxHold() {
	ctx := context.Background()
	locker, _, stop := exampleLocker()
	defer stop()

	err := locker.Do(ctx, "job", func(ctx context.Context, _ *redlock.Lease) error {
		<-ctx.Done() // the work hangs
		return nil
	}, redlock.WithMaxHold(time.Second))
	fmt.Println(err)
	// Output:
	// redlock: the lease was lost: it reached its maximum hold
}

func ExampleWithMinHold() {
	ctx := context.Background()
	locker, _, stop := exampleLocker()
	defer stop()

	for scheduler := range 2 {
		err := locker.Do(ctx, "daily-mail", func(context.Context, *redlock.Lease) error {
			fmt.Println("scheduler", scheduler, "sends the mail")
			return nil
		}, redlock.WithMinHold(30*time.Second))
		if errors.Is(err, redlock.ErrHeld) {
			fmt.Println("scheduler", scheduler, "skips it")
		}
	}
	// Output:
	// scheduler 0 sends the mail
	// scheduler 1 skips it
}

func ExampleWithReentry() {
	ctx := context.Background()
	locker, _, stop := exampleLocker()
	defer stop()

	err := locker.Do(ctx, "account:1", func(ctx context.Context, outer *redlock.Lease) error {
		_, err := locker.Acquire(ctx, "account:1")
		fmt.Println("without asking, a deadlock:", errors.Is(err, redlock.ErrDeadlock))

		return locker.Do(ctx, "account:1", func(_ context.Context, inner *redlock.Lease) error {
			fmt.Println("the same token:", inner.Token() == outer.Token())
			return nil
		}, redlock.WithReentry())
	})
	fmt.Println("error:", err)
	// Output:
	// without asking, a deadlock: true
	// the same token: true
	// error: <nil>
}

func ExampleFromContext() {
	ctx := context.Background()
	locker, _, stop := exampleLocker()
	defer stop()

	save := func(ctx context.Context) error {
		lease, ok := redlock.FromContext(ctx)
		if !ok {
			return errors.New("save needs a lock")
		}
		fmt.Println("saving under", lease.Fence().Name)
		return nil
	}
	fmt.Println(save(ctx))
	fmt.Println(locker.Do(ctx, "doc:9", func(ctx context.Context, _ *redlock.Lease) error { return save(ctx) }))
	// Output:
	// save needs a lock
	// saving under doc:9
	// <nil>
}

func ExampleLocker_Inspect() {
	ctx := context.Background()
	locker, _, stop := exampleLocker()
	defer stop()

	lease, err := locker.Acquire(ctx, "backup", redlock.WithLabel("worker 3"))
	if err != nil {
		fmt.Println(err)
		return
	}
	defer lease.Release()

	status, err := locker.Inspect(ctx, "backup")
	if err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println(status.State, "by", status.Holders[0].Label, "with", status.Waiters, "waiting")
	// Output:
	// held by worker 3 with 0 waiting
}

func ExampleLocker_Watch() {
	ctx := context.Background()
	locker, _, stop := exampleLocker()
	defer stop()

	lease, err := locker.Acquire(ctx, "deploy")
	if err != nil {
		fmt.Println(err)
		return
	}
	for status, err := range locker.Watch(ctx, "deploy") {
		if err != nil || status.State == redlock.StateSplit {
			continue
		}
		fmt.Println(status.State)
		if status.State == redlock.StateFree {
			break
		}
		_ = lease.Release()
	}
	// Output:
	// held
	// free
}

func ExampleLocker_Revoke() {
	ctx := context.Background()
	locker, _, stop := exampleLocker()
	defer stop()

	lease, err := locker.Acquire(ctx, "job", redlock.WithLabel("hung worker"))
	if err != nil {
		fmt.Println(err)
		return
	}
	defer lease.Release()

	holders, err := locker.Revoke(ctx, "job")
	if err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println("revoked:", holders[0].Label)
	fmt.Println(lease.Extend(ctx)) // or the next renewal tells it
	// Output:
	// revoked: hung worker
	// redlock: the lease was lost: it was revoked
}

func ExampleWithShared() {
	ctx := context.Background()
	locker, _, stop := exampleLocker()
	defer stop()

	for reader := range 2 {
		lease, err := locker.TryAcquire(ctx, "config", redlock.WithShared())
		if err != nil {
			fmt.Println(err)
			return
		}
		defer lease.Release()
		fmt.Println("reader", reader, "is in")
	}
	_, err := locker.TryAcquire(ctx, "config")
	fmt.Println("a writer must wait:", errors.Is(err, redlock.ErrHeld))
	// Output:
	// reader 0 is in
	// reader 1 is in
	// a writer must wait: true
}

func ExampleWithLimit() {
	ctx := context.Background()
	locker, _, stop := exampleLocker()
	defer stop()

	gpus := []string{"idle", "idle"}
	for range 3 {
		lease, err := locker.TryAcquire(ctx, "gpus", redlock.WithLimit(len(gpus)))
		if err != nil {
			fmt.Println(gpus, err)
			break
		}
		defer lease.Release()
		gpus[lease.Slot()] = "busy"
	}
	// Output:
	// [busy busy] redlock: the lock is held: "gpus"
}

func ExampleWithNames() {
	ctx := context.Background()
	locker, _, stop := exampleLocker()
	defer stop()

	err := locker.Do(ctx, "account:1", func(_ context.Context, lease *redlock.Lease) error {
		for _, fence := range lease.Fences() {
			fmt.Println("holding", fence.Name)
		}
		return nil
	}, redlock.WithNames("account:2"))
	fmt.Println("error:", err)
	// Output:
	// holding account:1
	// holding account:2
	// error: <nil>
}

func ExampleWithHook() {
	locker, _, stop := exampleLocker(redlock.WithHook(func(_ context.Context, e redlock.Event) {
		if e.Kind == redlock.EventAcquire || e.Kind == redlock.EventRelease {
			fmt.Println(e.Kind, e.Name, e.Err)
		}
	}))
	defer stop()

	_ = locker.Do(context.Background(), "job", func(context.Context, *redlock.Lease) error { return nil })
	// Output:
	// acquire job <nil>
	// release job <nil>
}

func ExampleQuorumError() {
	ctx := context.Background()
	locker, nodes, stop := exampleLocker()
	defer stop()

	nodes.Stop(0)
	nodes.Stop(1)
	_, err := locker.TryAcquire(ctx, "job")
	fmt.Println("held:", errors.Is(err, redlock.ErrHeld), "outage:", errors.Is(err, redlock.ErrNoQuorum))
	if quorum, ok := errors.AsType[*redlock.QuorumError](err); ok {
		for i, node := range quorum.Nodes[:2] {
			fmt.Println("node", i, node.Outcome)
		}
	}
	// Output:
	// held: false outage: true
	// node 0 failed
	// node 1 failed
}
