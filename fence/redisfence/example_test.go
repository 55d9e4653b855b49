package redisfence_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/fence/redisfence"
	"github.com/redlock/redlock/redlocktest"
)

func Example() {
	ctx := context.Background()
	server, err := redlocktest.Start(1)
	if err != nil {
		panic(err)
	}
	defer server.Close()
	store, err := redisfence.New(server.Clients()[0])
	if err != nil {
		panic(err)
	}

	// Lease.Fence gives these.
	stalled, successor := redlock.Fence{Name: "shop", Token: 1}, redlock.Fence{Name: "shop", Token: 2}

	results, err := store.DoAll(ctx, successor, []any{"SET", "{shop}:stock", 99}, []any{"INCR", "{shop}:sold"})
	fmt.Println(len(results), err)
	fmt.Println(errors.Is(store.Do(ctx, stalled, "SET", "{shop}:stock", 100).Err(), redlock.ErrStale))
	fmt.Println(store.Do(ctx, successor, "GET", "{shop}:stock").Int())
	// Output:
	// 2 <nil>
	// true
	// 99 <nil>
}
