// Inventory sells a stock of 100 under a lock, while some workers stall past
// their lease. It runs twice: the lock alone oversells, and the fence does not.
//
//	go run ./examples/inventory
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/fence/redisfence"
	"github.com/redlock/redlock/redlocktest"
)

const (
	stock   = 100
	workers = 4
	ttl     = 250 * time.Millisecond
)

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer) error {
	// Embedded servers stand in for real ones: three hold the lock, the fourth the stock.
	servers, err := redlocktest.Start(4)
	if err != nil {
		return err
	}
	defer servers.Close()
	locker, err := redlock.Open(ctx, servers.URLs()[:3])
	if err != nil {
		return err
	}
	defer locker.Close()
	database := servers.Clients()[3]
	store, err := redisfence.New(database)
	if err != nil {
		return err
	}

	unfenced := func(ctx context.Context, _ redlock.Fence, command ...any) *redis.Cmd {
		return database.Do(ctx, command...)
	}
	for _, s := range []*shop{{title: "Without the fence", do: unfenced}, {title: "With the fence", do: store.Do}} {
		if err := database.Set(ctx, "stock", stock, 0).Err(); err != nil {
			return err
		}
		if err := s.sellOut(ctx, locker); err != nil {
			return err
		}
		fmt.Fprintf(out, "%s: sold %d of %d, and refused %d stale requests.\n", s.title, s.sold.Load(), stock, s.refused.Load())
	}
	return nil
}

type shop struct {
	title string
	do    func(context.Context, redlock.Fence, ...any) *redis.Cmd

	sold, refused atomic.Int64
	stalledAt     sync.Map
}

var errSoldOut = errors.New("sold out")

func (s *shop) sellOut(ctx context.Context, locker *redlock.Locker) error {
	var group errgroup.Group
	for range workers {
		group.Go(func() error {
			for {
				// A paused process renews nothing; WithoutRenewal makes a goroutine act the same.
				err := locker.Do(ctx, "inventory", s.sellOne, redlock.WithTTL(ttl), redlock.WithoutRenewal())
				switch {
				case errors.Is(err, errSoldOut):
					return nil
				case errors.Is(err, redlock.ErrStale):
					s.refused.Add(1)
				case err != nil && !errors.Is(err, redlock.ErrLost):
					return err
				}
			}
		})
	}
	return group.Wait()
}

func (s *shop) sellOne(ctx context.Context, lease *redlock.Lease) error {
	// Real code keeps ctx. But a pause can also come just after the last look at it.
	ctx = context.WithoutCancel(ctx)

	left, err := s.do(ctx, lease.Fence(), "GET", "stock").Int()
	if err != nil {
		return err
	}
	if left == 0 {
		return errSoldOut
	}
	s.stallSometimes(left)
	if err := s.do(ctx, lease.Fence(), "SET", "stock", left-1).Err(); err != nil {
		return err
	}
	s.sold.Add(1)
	return nil
}

// stallSometimes holds up the first worker to see a stock of 90, 60 or 30, until
// its lease has run out and another worker has made a sale.
func (s *shop) stallSometimes(left int) {
	if left%30 != 0 {
		return
	}
	before := s.sold.Load()
	if _, again := s.stalledAt.LoadOrStore(left, true); again {
		return
	}
	time.Sleep(ttl)
	for giveUp := time.Now().Add(10 * ttl); s.sold.Load() == before && time.Now().Before(giveUp); {
		time.Sleep(time.Millisecond)
	}
}
