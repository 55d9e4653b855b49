package main

import (
	"cmp"
	"context"
	"errors"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// held keeps n leases for some TTLs, each with its context in use, as a holder's would be.
func held(n, ttls int) row {
	return row{ours, count(n, "leases"), func(ctx context.Context, s *scene, lib library) (sample, error) {
		cl, err := s.cluster(ctx, nodeSpec{})
		if err != nil {
			return sample{}, err
		}
		var done cleanup
		defer done.close()
		at, grants := cl.site, make([]grant, n)
		at.TTL = s.ttl
		lock, err := lib.open(ctx, at, &done)
		if err != nil {
			return sample{}, err
		}
		bytes0, goroutines0 := liveBytes(), runtime.NumGoroutine()
		if err := takeAll(ctx, lock, s.freshPrefix(), grants); err != nil {
			return sample{}, err
		}
		for _, g := range grants {
			g.(leaseGrant).Context()
		}
		sleep(ctx, s.ttl/6) // Renewals come in waves, every TTL/3. The window's edges should lie between them.
		running := make([]int, 31)
		spent, err := costOf(ctx, cl.admins, func() {
			for i := range running {
				sleep(ctx, time.Duration(ttls)*s.ttl/time.Duration(len(running)))
				running[i] = runtime.NumGoroutine()
			}
		})
		slices.Sort(running)
		bytes1, goroutines1 := liveBytes(), running[len(running)/2]
		figures := map[metric]float64{
			lost: countLost(grants), bytesEach: (bytes1 - bytes0) / float64(n), goroutines: float64(max(0, goroutines1-goroutines0)) / float64(n),
			clientCore: 100 * spent.client, failed: releaseAll(grants),
		}
		if cl.admins != nil {
			figures[nodeCore] = 100 * spent.nodes
		}
		return sample{figures: figures}, err
	}}
}

// takeAll fills grants with locks on the prefix followed by each index.
func takeAll(ctx context.Context, lock lockFunc, prefix string, grants []grant) error {
	var group errgroup.Group
	group.SetLimit(256)
	for i := range grants {
		group.Go(func() (err error) {
			grants[i], err = lock(ctx, prefix+strconv.Itoa(i))
			return err
		})
	}
	return group.Wait()
}

func releaseAll(grants []grant) (failures float64) {
	var group errgroup.Group
	var errs atomic.Int64
	group.SetLimit(256)
	for _, g := range grants {
		group.Go(func() error {
			if g.Release() != nil {
				errs.Add(1)
			}
			return nil
		})
	}
	_ = group.Wait()
	return float64(errs.Load())
}

// waiting measures what n goroutines cost while another client holds their name.
func waiting(n int, libs ...string) []row {
	round := func(ctx context.Context, s *scene, lib library) (sample, error) {
		cl, err := s.clusterFor(ctx, lib, nodeSpec{})
		if err != nil {
			return sample{}, err
		}
		var done cleanup
		defer done.close()
		at, name, window := lib.siteOn(cl), s.freshPrefix(), 4*s.round
		at.TTL = min(at.MaxTTL, 30*time.Second+2*window) // Some libraries do not renew.
		holder, err := lib.open(ctx, at, &done)
		if err != nil {
			return sample{}, err
		}
		waiter, err := lib.open(ctx, lib.siteOn(cl), &done)
		if err != nil {
			return sample{}, err
		}
		g, err := holder(ctx, name)
		if err != nil {
			return sample{}, err
		}
		defer func() { _ = g.Release() }()

		t := newTally(1)
		wait, cancel := context.WithCancel(ctx)
		var waiters sync.WaitGroup
		for range n {
			waiters.Go(func() {
				for wait.Err() == nil { // One that gives up is counted, and waits again.
					if _, err := waiter(wait, name); wait.Err() == nil {
						t.record(nil, time.Now(), cmp.Or(err, errors.New("granted while the name was held")))
					}
				}
			})
		}
		sleep(ctx, s.round)
		spent, err := costOf(ctx, cl.admins, func() { sleep(ctx, window) })
		cancel()
		waiters.Wait()
		got := t.sample()
		got.figures[clientCore] = 100 * spent.client
		if cl.admins != nil {
			got.figures[commands], got.figures[nodeCore] = spent.commands/float64(len(at.URLs)), 100*spent.nodes
		}
		return got, err
	}
	return rowsOf(round, count(n, "waiters"), libs...)
}
