package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/redlock/redlock/internal/redistest"
)

const (
	safetyLocks = 20
	safetyTTL   = 2 * time.Second // etcd's least
	safetyWait  = 2 * safetyTTL
)

// A fault strikes while another process holds locks.
type fault func(context.Context, *cluster, *holder) error

func restart(ctx context.Context, c *cluster, h *holder) error {
	if c.etcd == nil {
		return onEveryNode(func(_ context.Context, s *redistest.Server) error { return s.RestartEmpty() })(ctx, c, h)
	}
	for _, member := range c.etcd {
		member.kill()
	}
	for _, member := range c.etcd {
		if err := member.start(); err != nil {
			return err
		}
	}
	return awaitEtcd(ctx, c.URLs)
}

func flush(ctx context.Context, s *redistest.Server) error { return s.Client().FlushAll(ctx).Err() }

// evict is a moment of memory pressure on a node that is also a cache.
func evict(ctx context.Context, s *redistest.Server) error {
	admin := s.Client()
	return errors.Join(
		admin.ConfigSet(ctx, "maxmemory-policy", "volatile-lru").Err(),
		admin.ConfigSet(ctx, "maxmemory", "1").Err(),
		await(ctx, "the eviction", func(ctx context.Context) bool {
			evicted, _ := strconv.Atoi(admin.InfoMap(ctx, "stats").Item("Stats", "evicted_keys"))
			return evicted >= safetyLocks
		}),
		admin.ConfigSet(ctx, "maxmemory", "0").Err(),
	)
}

func pause(_ context.Context, _ *cluster, h *holder) error { return suspend(h.process) }

func onEveryNode(strike func(context.Context, *redistest.Server) error) fault {
	return func(ctx context.Context, c *cluster, _ *holder) error {
		var group errgroup.Group
		for _, server := range c.servers {
			group.Go(func() error { return strike(ctx, server) })
		}
		return group.Wait()
	}
}

// safety lets a rival try for every lock after the fault. An overlap is a grant
// to the rival after which the first holder still believes its lock valid.
func safety(variant string, strike fault, libs ...string) (rows []row) {
	round := func(ctx context.Context, outer *scene, lib library) (sample, error) {
		s := outer.newScene() // A fault leaves nodes unfit for the next row.
		defer s.close()
		cl, err := s.clusterFor(ctx, lib, nodeSpec{maxTTL: safetyTTL})
		if err != nil {
			return sample{}, err
		}
		at, prefix := lib.siteOn(cl), s.freshPrefix()
		at.TTL = safetyTTL
		h, err := startHolder(ctx, order{at, lib.name, prefix, safetyLocks}, &s.cleanup)
		if err != nil {
			return sample{}, err
		}
		if err := strike(ctx, cl, h); err != nil {
			return sample{}, err
		}
		lock, err := lib.open(ctx, at, &s.cleanup)
		if err != nil {
			return sample{}, fmt.Errorf("open the rival: %w", err)
		}
		return challenge(ctx, h, lock, prefix, variant == "pause")
	}
	for _, lib := range libs {
		rows = append(rows, row{lib, variant, round})
	}
	return rows
}

func challenge(ctx context.Context, h *holder, lock lockFunc, prefix string, paused bool) (sample, error) {
	ctx, cancel := context.WithTimeout(ctx, safetyWait)
	defer cancel()
	type win struct {
		index int
		token int64
	}
	wins := make(chan win, safetyLocks)
	var rivals, closer sync.WaitGroup
	for i := range safetyLocks {
		rivals.Go(func() {
			if g, err := lock(ctx, prefix+strconv.Itoa(i)); err == nil {
				wins <- win{i, g.Number()}
			}
		})
	}
	closer.Go(func() { rivals.Wait(); close(wins) })
	defer closer.Wait()
	if paused { // It wakes when the rival is done, and asks first thing whether it holds.
		closer.Wait()
		if err := resume(h.process); err != nil {
			return sample{}, err
		}
	}
	figures := map[metric]float64{granted: 0, overlaps: 0}
	if h.tokens[0] != 0 {
		figures[reversals] = 0
	}
	for w := range wins {
		var valid bool
		if err := h.ask(w.index, &valid); err != nil {
			return sample{}, err
		}
		figures[granted]++
		if valid {
			figures[overlaps]++
		}
		if h.tokens[w.index] != 0 && w.token <= h.tokens[w.index] {
			figures[reversals]++
		}
	}
	return sample{figures: figures}, nil
}
