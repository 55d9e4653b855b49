package main

import (
	"context"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redlock/redlock"
)

const (
	seconds    metric = "seconds"
	outOfTurn  metric = "most places out of turn"
	refused    metric = "refused"
	oneNodeCPU metric = "% of a core at a node"
)

// longTTL is for so many held names that their renewals would take most of the machine.
const longTTL = 20 * time.Minute

// overloads are the loads under which a lock tends to collapse, each at two sizes.
func overloads() []workload {
	const ms = time.Millisecond
	three, far, near := nodeSpec{count: 3}, nodeSpec{count: 3, delay: 50 * ms}, nodeSpec{count: 3, delay: 14 * ms}
	callers := func(n int, nodes nodeSpec, link string) []row {
		return cycles{workers: n, nodes: nodes, warm: 4 * time.Second, stretch: 10}.rows(count(n, "callers")+link, ours)
	}
	return withPeakMemory(append([]workload{{
		name: "load/flood", about: "One client starts all these cycles at once, beside 20 leases with a TTL of 5 s",
		columns: []metric{seconds, rate, bytesEach, lost, failed}, faults: true, once: true,
		rows: []row{flood(25_000, three, ""), flood(250_000, three, ""), flood(10_000, far, ", 50 ms away"), flood(100_000, far, ", 50 ms away")},
	}, {
		name: "load/callers", about: "New names, with as many callers as reach the peak and a hundred times more",
		columns: []metric{rate, p50, failed}, faults: true, once: true,
		rows: slices.Concat(callers(500, three, ""), callers(50_000, three, ""), callers(2000, far, ", 50 ms away"), callers(200_000, far, ", 50 ms away")),
	}, {
		name: "load/waiters", about: "A waiter on each of many held names, once they have settled; the times are those of other cycles",
		columns: []metric{oneNodeCPU, p50, p90, p99, bytesEach, failed}, faults: true, once: true,
		rows: []row{idleWaiters(1000, redlock.DefaultTTL), idleWaiters(10_000, redlock.DefaultTTL), idleWaiters(100_000, longTTL)},
	}, {
		name: "load/jobs", about: "Ten jobs of 150 ms for each slot of a semaphore, 14 ms from the nodes; they need 1.5 s",
		columns: []metric{seconds, outOfTurn, failed}, faults: true, rows: []row{jobs(60, near), jobs(600, near)},
	}, {
		name: "load/tries", about: "Seven clients try a semaphore at once, with eight slots for every seven tries",
		columns: []metric{seconds, refused}, faults: true, rows: []row{tries(70), tries(700)},
	}, {
		name: "load/sets", about: "Each client takes sets of names, drawn from five times as many",
		columns: []metric{rate, p50, p99, failed}, faults: true,
		rows: []row{overlappingSets(1, 30), overlappingSets(20, 30), overlappingSets(1, 300), overlappingSets(20, 300)},
	}, {
		name: "load/watch", about: "64 workers read a name that has many other readers",
		columns: []metric{rate, p50, p99, failed}, faults: true,
		rows: []row{readers(1000, false), readers(1000, true), readers(10_000, false), readers(10_000, true)},
	}, {
		name: "load/list", about: "One call of List", columns: []metric{seconds, bytesEach, failed}, faults: true,
		rows: []row{listing(5000), listing(50_000)},
	}, {
		name: "load/far", about: "A new client connects with TLS to a node that has no script, and takes its first lock",
		columns: []metric{seconds, failed}, faults: true, once: true, rows: []row{coldStart(400 * ms), coldStart(600 * ms)},
	}}, crowdedStores()...))
}

// A stage is what a row with Lockers of its own works with.
type stage struct {
	*scene
	*cluster
	lockers []*redlock.Locker
	name    string // unused so far, as are all names that start with it
}

// withLockers returns a row that runs on some new clients of the given nodes.
func withLockers(variant string, clients int, nodes nodeSpec, run func(context.Context, stage) (sample, error)) row {
	return row{ours, variant, func(ctx context.Context, s *scene, _ library) (_ sample, err error) {
		st := stage{scene: s, lockers: make([]*redlock.Locker, clients), name: s.freshPrefix()}
		if st.cluster, err = s.cluster(ctx, nodes); err != nil {
			return sample{}, err
		}
		var done cleanup
		defer done.close()
		for i := range st.lockers {
			if st.lockers[i], err = newLocker(ctx, st.site, &done); err != nil {
				return sample{}, err
			}
		}
		return run(ctx, st)
	}}
}

// hold takes n locks with the first client. Its function gives each a name.
func (st stage) hold(ctx context.Context, n int, name func(index string) string, opts ...redlock.LockOption) ([]grant, error) {
	grants := make([]grant, n)
	return grants, takeAll(ctx, func(ctx context.Context, index string) (grant, error) {
		lease, err := st.lockers[0].Acquire(ctx, name(index), opts...)
		return leaseGrant{lease}, err
	}, "", grants)
}

func (st stage) numbered(index string) string { return st.name + index }

// together runs n calls at once, and returns how long they took and how many failed.
func together(n int, call func(i int) error) sample {
	var calls sync.WaitGroup
	t, start := newTally(1), time.Now()
	for i := range n {
		calls.Go(func() {
			if err := call(i); err != nil {
				t.record(nil, time.Now(), err)
			}
		})
	}
	calls.Wait()
	took, got := time.Since(start).Seconds(), t.sample()
	got.figures[seconds], got.figures[rate] = took, float64(n)/took
	return got
}

func nothing(context.Context, *redlock.Lease) error { return nil }

func countLost(grants []grant) (n float64) {
	for _, g := range grants {
		if !g.Valid() {
			n++
		}
	}
	return n
}

func flood(n int, nodes nodeSpec, link string) row {
	return withLockers(count(n, "calls")+link, 1, nodes, func(ctx context.Context, st stage) (sample, error) {
		leases, err := st.hold(ctx, 20, func(index string) string { return st.name + "held" + index }, redlock.WithTTL(5*time.Second))
		if err != nil {
			return sample{}, err
		}
		defer releaseAll(leases)
		before, peak := liveBytes(), 0.0
		var started atomic.Int64
		got := together(n, func(i int) error {
			if started.Add(1) == int64(n) {
				peak = bytesInUse()
			}
			return st.lockers[0].Do(ctx, st.name+strconv.Itoa(i), nothing, redlock.WithoutWaiting())
		})
		got.figures[lost], got.figures[bytesEach] = countLost(leases), (peak-before)/float64(n)
		return got, nil
	})
}

func idleWaiters(n int, ttl time.Duration) row {
	return withLockers(count(n, "waiters"), 2, nodeSpec{count: 3, maxTTL: ttl}, func(ctx context.Context, st stage) (sample, error) {
		leases, err := st.hold(ctx, n, st.numbered, redlock.WithTTL(ttl))
		if err != nil {
			return sample{}, err
		}
		defer releaseAll(leases)
		before := liveBytes()
		waiting, cancel := context.WithCancel(ctx)
		var waiters sync.WaitGroup
		defer waiters.Wait()
		defer cancel()
		for i := range n {
			waiters.Go(func() { _ = st.lockers[1].Do(waiting, st.name+strconv.Itoa(i), nothing) }) // they end by cancel
		}

		other := distinct(st.name+"other", 1)
		l := st.load(1, func(ctx context.Context, t *turn) error { return st.lockers[1].Do(ctx, other(t), nothing) })
		l.warm, l.window, l.rate, l.admins = 3*time.Second+time.Duration(n)*1500*time.Microsecond, 10*time.Second, 50, st.admins
		got, err := l.run(ctx)
		if err == nil {
			got.figures[oneNodeCPU] = got.figures[nodeCPU] * got.figures[rate] / 1e4 / float64(len(st.admins))
			got.figures[bytesEach] = (liveBytes() - before) / float64(n)
		}
		return got, err
	})
}

// jobs starts its callers one after another, and compares that order with the order of their grants.
func jobs(slots int, nodes nodeSpec) row {
	n := 10 * slots
	return withLockers(count(n, "jobs"), 1, nodes, func(ctx context.Context, st stage) (sample, error) {
		var mu sync.Mutex
		arrived, served, furthest := 0, 0, 0
		got := together(n, func(i int) error {
			sleep(ctx, time.Duration(i)*100*time.Microsecond)
			mu.Lock()
			place := arrived
			arrived++
			mu.Unlock()
			return st.lockers[0].Do(ctx, st.name, func(ctx context.Context, _ *redlock.Lease) error {
				mu.Lock()
				furthest, served = max(furthest, served-place, place-served), served+1
				mu.Unlock()
				sleep(ctx, 150*time.Millisecond)
				return nil
			}, redlock.WithLimit(slots))
		})
		got.figures[outOfTurn] = float64(furthest)
		return got, nil
	})
}

func tries(n int) row {
	return withLockers(count(n, "tries"), 7, nodeSpec{count: 3}, func(ctx context.Context, st stage) (sample, error) {
		grants := make([]grant, n)
		got := together(n, func(i int) error {
			lease, err := st.lockers[i%7].TryAcquire(ctx, st.name, redlock.WithLimit(n*8/7))
			if err == nil {
				grants[i] = leaseGrant{lease}
			}
			return err
		})
		got.figures[refused] = got.figures[failed]
		releaseAll(slices.DeleteFunc(grants, func(g grant) bool { return g == nil }))
		return got, nil
	})
}

func overlappingSets(clients, size int) row {
	return withLockers(count(clients, "clients")+", "+count(size, "names"), clients, nodeSpec{count: 3}, func(ctx context.Context, st stage) (sample, error) {
		l := st.load(clients, func(ctx context.Context, t *turn) error {
			names := make([]string, size)
			for i, n := range rand.Perm(5 * size)[:size] {
				names[i] = st.name + strconv.Itoa(n)
			}
			return st.lockers[t.worker].Do(ctx, names[0], nothing, redlock.WithNames(names[1:]...))
		})
		l.window *= 4
		return l.run(ctx)
	})
}

func readers(n int, watched bool) row {
	variant := count(n, "readers")
	if watched {
		variant += ", watched"
	}
	return withLockers(variant, 2, nodeSpec{count: 3}, func(ctx context.Context, st stage) (sample, error) {
		leases, err := st.hold(ctx, n, func(string) string { return st.name }, redlock.WithShared())
		if err != nil {
			return sample{}, err
		}
		defer releaseAll(leases)
		watching, cancel := context.WithCancel(ctx)
		var watcher sync.WaitGroup
		defer watcher.Wait()
		defer cancel()
		if watched {
			watcher.Go(func() { st.lockers[1].Watch(watching, st.name)(func(redlock.Status, error) bool { return true }) })
		}
		l := st.load(64, func(ctx context.Context, _ *turn) error {
			return st.lockers[0].Do(ctx, st.name, nothing, redlock.WithShared())
		})
		l.window *= 6
		return l.run(ctx)
	})
}

func listing(n int) row {
	return withLockers(count(n, "names"), 1, nodeSpec{count: 3, maxTTL: longTTL}, func(ctx context.Context, st stage) (sample, error) {
		leases, err := st.hold(ctx, n, st.numbered, redlock.WithTTL(longTTL))
		if err != nil {
			return sample{}, err
		}
		defer releaseAll(leases)
		var all []redlock.Status
		before := liveBytes()
		got := together(1, func(int) (err error) {
			all, err = st.lockers[0].List(ctx)
			return err
		})
		got.figures[bytesEach] = (liveBytes() - before) / float64(n)
		got.figures[failed] += float64(max(0, n-len(all)))
		runtime.KeepAlive(all)
		return got, nil
	})
}

func coldStart(roundTrip time.Duration) row {
	return withLockers(roundTrip.String()+" away", 0, nodeSpec{count: 1, tls: true, delay: roundTrip}, func(ctx context.Context, st stage) (sample, error) {
		var done cleanup
		defer done.close()
		if err := st.admins[0].ScriptFlush(ctx).Err(); err != nil {
			return sample{}, err
		}
		ctx, cancel := context.WithTimeout(ctx, time.Minute)
		defer cancel()
		return together(1, func(int) error {
			locker, err := newLocker(ctx, st.site, &done)
			if err == nil {
				_, err = locker.Acquire(ctx, st.name)
			}
			return err
		}), nil
	})
}
