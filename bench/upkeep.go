package main

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/internal/wire"
)

const (
	longestScript metric = "longest script ms"
	usualScript   metric = "median slow script ms"
	bytesLeft     metric = "MB left"
)

// upkeep is the work that the lock does by itself.
func upkeep(cfg config) []workload {
	return []workload{{
		name: "upkeep/checks", about: "What 1,000 clients cost a node by checking it; the busy ones among them each lock once a second",
		columns: []metric{oneNodeCPU, failed}, faults: true, once: true,
		// The TLS handshakes of many more busy clients would take two whole cores.
		rows: []row{checks(0, false), checks(1000, false), checks(0, true), checks(250, true)},
	}, {
		name: "upkeep/rejoin", about: "From the empty restart of one of three nodes until it votes again, with many names held; MaxTTL is 10 minutes",
		columns: []metric{seconds, usualScript, longestScript}, faults: true, once: true,
		rows: []row{rejoin(100), rejoin(cfg.leases), rejoin(10 * cfg.leases)},
	}, {
		name: "upkeep/sweep", about: "From the expiry of many abandoned leases until one node has removed them",
		columns: []metric{seconds, usualScript, longestScript, bytesLeft}, faults: true, once: true,
		rows: []row{sweep(cfg.leases), sweep(10 * cfg.leases)},
	}}
}

func checks(busy int, tls bool) row {
	variant := strconv.Itoa(busy) + " busy" + map[bool]string{true: ", TLS"}[tls]
	return withLockers(variant, 1000, nodeSpec{count: 1, tls: tls}, func(ctx context.Context, st stage) (sample, error) {
		working, cancel := context.WithCancel(ctx)
		defer cancel()
		var workers sync.WaitGroup
		t := newTally(1)
		for i, locker := range st.lockers[:busy] {
			workers.Go(func() {
				for sleep(working, time.Duration(i)*time.Second/time.Duration(busy)); working.Err() == nil; sleep(working, time.Second) {
					if err := locker.Do(working, st.name+strconv.Itoa(i), nothing); err != nil && working.Err() == nil {
						t.record(nil, time.Now(), err)
					}
				}
			})
		}
		sleep(ctx, 25*time.Second) // until the idle ones have found that they are many
		spent, err := costOf(ctx, st.admins, func() { sleep(ctx, 30*time.Second) })
		cancel()
		workers.Wait()
		got := t.sample()
		got.figures[oneNodeCPU] = 100 * spent.nodes
		return got, err
	})
}

// abandon takes n fixed leases with a client that then closes, which leaves them on the nodes.
func (st stage) abandon(ctx context.Context, n int, ttl time.Duration) error {
	_, err := st.hold(ctx, n, st.numbered, redlock.WithTTL(ttl), redlock.WithoutRenewal())
	return cmp.Or(err, st.lockers[0].Close())
}

func rejoin(n int) row {
	// Each row has a MaxTTL of its own, and so nodes of its own.
	nodes := nodeSpec{count: 3, maxTTL: 10*time.Minute + time.Duration(n/100)*time.Millisecond}
	return withLockers(count(n, "names"), 2, nodes, func(ctx context.Context, st stage) (sample, error) {
		if err := cmp.Or(st.abandon(ctx, n, st.MaxTTL), st.servers[0].RestartEmpty()); err != nil {
			return sample{}, err
		}
		return timeScripts(ctx, st.admins, func() bool {
			status, _ := st.lockers[1].Inspect(ctx, st.name) // without a quorum it has no such view
			return len(status.Nodes) > 0 && status.Nodes[0].Outcome == redlock.NodeAgreed
		})
	})
}

func sweep(n int) row {
	ttl := time.Second + time.Duration(n)*50*time.Microsecond // longer than it takes to acquire them all
	return withLockers(count(n, "leases"), 1, nodeSpec{count: 1, maxTTL: ttl}, func(ctx context.Context, st stage) (sample, error) {
		admin := st.admins[0]
		memory := func() float64 {
			used, _ := strconv.ParseFloat(admin.InfoMap(ctx, "memory").Item("Memory", "used_memory"), 64) // zero shows in the figure
			return used / 1e6
		}
		before := memory()
		if err := st.abandon(ctx, n, ttl); err != nil {
			return sample{}, err
		}
		sleep(ctx, ttl)
		var done cleanup
		defer done.close()
		if _, err := newLocker(ctx, st.site, &done); err != nil {
			return sample{}, err
		}
		got, err := timeScripts(ctx, st.admins, func() bool { return admin.HLen(ctx, "redlock:ledger").Val() < wire.Counters+20 })
		if err == nil {
			admin.SlowLogReset(ctx)   // it keeps the scripts' arguments
			sleep(ctx, 2*time.Second) // Redis shrinks its tables in its own time.
			got.figures[bytesLeft] = memory() - before
		}
		return got, err
	})
}

// timeScripts waits for something, and reads from the nodes' slow logs how long
// scripts blocked them meanwhile. That includes any time in which a node had no core.
func timeScripts(ctx context.Context, admins []*redis.Client, done func() bool) (sample, error) {
	for _, admin := range admins {
		if err := admin.Do(ctx, "config", "set", "slowlog-log-slower-than", 500, "slowlog-max-len", 100_000).Err(); err != nil {
			return sample{}, err
		}
		admin.SlowLogReset(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, 8*time.Minute)
	defer cancel()
	start := time.Now()
	for !done() {
		if sleep(ctx, 20*time.Millisecond); ctx.Err() != nil {
			return sample{}, ctx.Err()
		}
	}
	figures, times := map[metric]float64{seconds: time.Since(start).Seconds()}, []float64{0}
	for _, admin := range admins {
		log, err := admin.SlowLogGet(ctx, -1).Result()
		if err != nil {
			return sample{}, err
		}
		for _, entry := range log {
			times = append(times, entry.Duration.Seconds()*1000)
		}
	}
	slices.Sort(times)
	figures[usualScript], figures[longestScript] = times[len(times)/2], slices.Max(times)
	return sample{figures: figures}, nil
}
