package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

// A metric is the head of a column, with its unit.
type metric string

const (
	rate       metric = "cycles/s"
	p50        metric = "p50 ms"
	p99        metric = "p99 ms"
	worst      metric = "max ms"
	failed     metric = "failed"
	clientCPU  metric = "client µs"
	nodeCPU    metric = "nodes µs"
	allocs     metric = "allocs"
	inUse      metric = "in use %"
	fairness   metric = "fewest/most turns"
	commands   metric = "commands/s a node"
	lost       metric = "lost"
	bytesEach  metric = "bytes each"
	goroutines metric = "goroutines each"
	clientCore metric = "client % of a core"
	nodeCore   metric = "nodes % of a core"
	granted    metric = "rival granted"
	overlaps   metric = "overlaps"
	reversals  metric = "token reversals"
)

// patience is how long a warm-up may stretch, and how long a cycle may outlast its round before it has failed.
const patience = 2 * time.Second

var errUnfinished = fmt.Errorf("unfinished %s after the round", patience)

// A turn tells a cycle who runs it, and lets it report a hold.
type turn struct {
	worker, n         int
	due, start        time.Time
	granted, released time.Time // if set, the wait is timed instead of the whole cycle
}

// A load is workers that repeat a cycle, through a warm-up and then a measured window.
type load struct {
	workers      int
	warm, window time.Duration
	pause        time.Duration // between a worker's cycles
	rate         int           // cycles a second on a fixed schedule, if not zero
	cycle        func(context.Context, *turn) error
	admins       []*redis.Client // the nodes whose cost counts
	disturb      func() error    // runs between the warm-up and the window
	abort        func()          // unblocks cycles that ignore their context
}

func (l load) run(ctx context.Context) (sample, error) {
	t, begin := newTally(l.workers), time.Now()
	work, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var workers sync.WaitGroup
	var end atomic.Pointer[time.Time]
	var slots atomic.Int64
	for worker := range l.workers {
		workers.Go(func() {
			// With a context each, the libraries' child contexts do not queue for one parent's mutex.
			ctx, cancel := context.WithCancel(work)
			defer cancel()
			for tn := (turn{worker: worker}); ; tn.n++ {
				tn.due = time.Now()
				if l.rate > 0 { // Timing from when a cycle was due charges a stall to all that it held up.
					tn.due = begin.Add(time.Duration(slots.Add(1)) * time.Second / time.Duration(l.rate))
					sleep(ctx, time.Until(tn.due))
				}
				if end := end.Load(); end != nil && tn.due.After(*end) {
					return
				}
				err := context.Cause(ctx)
				if tn.start = time.Now(); err == nil {
					err = l.cycle(ctx, &tn)
				}
				t.record(&tn, time.Now(), cmp.Or(context.Cause(ctx), err))
				sleep(ctx, l.pause)
			}
		})
	}

	spent, err := l.observe(ctx, t)
	end.Store(new(time.Now()))
	overdue := make(chan struct{})
	timer := time.AfterFunc(patience, func() {
		defer close(overdue)
		cancel(errUnfinished)
		if l.abort != nil {
			l.abort()
		}
	})
	workers.Wait()
	if !timer.Stop() {
		<-overdue
	}
	if err != nil {
		return sample{}, err
	}

	s, window, cycles := t.sample(), t.to.Sub(t.from).Seconds(), t.cycles
	s.figures[rate], s.figures[inUse] = cycles/window, 100*t.held.Seconds()/window
	if most := slices.Max(t.turns); most > 0 {
		s.figures[fairness] = float64(slices.Min(t.turns)) / float64(most)
	}
	if cycles > 0 {
		s.figures[clientCPU], s.figures[allocs] = 1e6*spent.client/cycles, spent.allocs/cycles
		if len(l.admins) > 0 {
			s.figures[nodeCPU] = 1e6 * spent.nodes / cycles
		}
	}
	return s, nil
}

// observe lets the workers warm up, and then opens and closes the window.
func (l load) observe(ctx context.Context, t *tally) (cost, error) {
	sleep(ctx, l.warm)
	for limit := time.Now().Add(patience); !t.hasSeen(l.workers) && time.Now().Before(limit) && ctx.Err() == nil; {
		sleep(ctx, time.Millisecond)
	}
	if l.disturb != nil {
		if err := l.disturb(); err != nil {
			return cost{}, err
		}
	}
	return costOf(ctx, l.admins, func() {
		t.mark(&t.from)
		sleep(ctx, l.window)
		t.mark(&t.to)
	})
}

// A cost is what this process and the nodes spent. Times are in seconds.
type cost struct{ wall, client, allocs, nodes, commands float64 }

func costOf(ctx context.Context, admins []*redis.Client, during func()) (cost, error) {
	var before, after runtime.MemStats
	nodes0, commands0, err0 := nodeCost(ctx, admins)
	runtime.ReadMemStats(&before)
	start, client0 := time.Now(), processCPU()
	during()
	wall, client := time.Since(start), processCPU()-client0
	runtime.ReadMemStats(&after)
	nodes1, commands1, err1 := nodeCost(ctx, admins)
	return cost{
		wall: wall.Seconds(), client: client.Seconds(), allocs: float64(after.Mallocs - before.Mallocs),
		nodes: nodes1 - nodes0, commands: commands1 - commands0,
	}, errors.Join(err0, err1)
}

func sleep(ctx context.Context, d time.Duration) {
	if d > 0 {
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
	}
}

// await polls until ready says so.
func await(ctx context.Context, what string, ready func(context.Context) bool) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	for !ready(ctx) {
		if sleep(ctx, time.Millisecond); ctx.Err() != nil {
			return fmt.Errorf("waiting for %s: %w", what, ctx.Err())
		}
	}
	return nil
}
