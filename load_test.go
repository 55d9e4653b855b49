package redlock_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/internal/proxy"
)

func nothing(context.Context, *redlock.Lease) error { return nil }

func TestFloodOfCallersIsServedAndCostsNoLease(t *testing.T) {
	b := realNodes(t, 3)
	l := b.locker()
	held := b.try(l, "held")
	var calls sync.WaitGroup
	var served atomic.Int64
	const callers = 6000 // three times as many as are let through at once
	for i := range callers {
		calls.Go(func() {
			if l.Do(b.ctx, fmt.Sprint("job", i), nothing) == nil {
				served.Add(1)
			}
		})
	}
	eventually(t, "a renewal amid the flood", func() bool { return held.Extend(b.ctx) == nil })
	calls.Wait()
	same(t, "calls served", served.Load(), callers)
	b.lives(held)()
}

// The node needs 6.4 s for these renewals, which are due every 5 s. A vote counts for only 1.5 s.
func TestRenewalsBeyondWhatANodeCanServeTakeTurnsAndCostNoLease(t *testing.T) {
	b, clock := realNodes(t, 1, redlock.WithMaxTTL(time.Minute)), newHandClock()
	const count, eachBatch = 80, 80 * time.Millisecond
	arrived := make(chan chan struct{})
	l := b.filteredLocker(func(_ int, command string) error {
		if served := make(chan struct{}); slices.Contains(verbsOf(command), "renew") {
			select {
			case arrived <- served:
				<-served
			case <-b.ctx.Done():
			}
		}
		return nil
	}, redlock.WithClock(clock))

	var leases []*redlock.Lease
	for set := range count {
		var names []string
		for i := range 256 { // a whole batch
			names = append(names, fmt.Sprint(set, "/", i))
		}
		leases = append(leases, b.try(l, names[0], redlock.WithNames(names...), redlock.WithTTL(15*time.Second)))
	}
	clock.advance(5 * time.Second)
	for range 2 * count {
		served := receive(t, arrived)
		clock.advance(eachBatch)
		close(served)
		b.lives(leases...)()
	}
}

// In a flood, this process may be too busy to send a batch in time.
func TestTryThatIsNotHeardAmidACrowdGetsAnotherTurn(t *testing.T) {
	b := realNodes(t, 1)
	sent, lose := make(chan struct{}, 1), make(chan struct{})
	var lost atomic.Bool
	l := b.filteredLocker(func(_ int, command string) error {
		if !slices.Contains(verbsOf(command), "acquire") || lost.Swap(true) {
			return nil
		}
		sent <- struct{}{}
		<-lose
		return os.ErrDeadlineExceeded
	})
	results := make(chan error, 3) // two such sets fill the gate
	for set := range cap(results) {
		var names []string
		for i := range 1024 {
			names = append(names, fmt.Sprint(set, "/", i))
		}
		go func() {
			results <- l.Do(b.ctx, names[0], nothing, redlock.WithNames(names...), redlock.WithoutWaiting())
		}()
	}
	<-sent
	eventually(t, "the gate is full", l.GateIsFull)
	close(lose)
	for range cap(results) {
		succeeds(t, <-results)
	}
}

func TestSemaphoreHandsOutAllFreeSlotsToTheFirstInLine(t *testing.T) {
	onNodes(t, 3, func(t *testing.T, b *testbed) {
		const slots = 4
		l, pool := b.locker(), redlock.WithLimit(slots)
		var holders []*redlock.Lease
		for range slots {
			holders = append(holders, b.try(l, "pool", pool))
		}
		var waiters []<-chan granted
		for i := range 2 * slots {
			waiters = append(waiters, b.waitFor(b.ctx, l, "pool", pool))
			eventually(t, "the caller is in line", func() bool { return l.InLine() == i+1 })
			b.awaitQueue(l, "pool", min(i+1, slots))
		}
		for wave := range slices.Chunk(waiters, slots) { // Each wave must be served whole before the next can be.
			for _, holder := range holders {
				succeeds(t, holder.Release())
			}
			for i, waiter := range wave {
				holders[i] = b.leaseFrom(waiter)
			}
		}
	})
}

func TestSemaphoreKeepsTheOrderOfCallersWhoseFirstTryIsStillOut(t *testing.T) {
	b := realNodes(t, 3)
	way := b.route()
	l := b.lockerVia(way)
	b.cycle(l, "another")
	way.each((*proxy.Proxy).Freeze)
	const slots = 4
	var callers []<-chan granted
	for i := range 4 * slots {
		callers = append(callers, b.waitFor(b.ctx, l, "pool", redlock.WithLimit(slots)))
		eventually(t, "the caller is in line", func() bool { return l.InLine() == i+1 })
	}
	way.each((*proxy.Proxy).Heal)
	for wave := range slices.Chunk(callers, slots) {
		var leases []*redlock.Lease
		for _, caller := range wave {
			leases = append(leases, b.leaseFrom(caller))
		}
		b.awaitQueue(l, "pool", min(slots, l.InLine()))
		for _, lease := range leases {
			succeeds(t, lease.Release())
		}
	}
}

func TestNoTryIsRefusedWhileASemaphoreHasRoom(t *testing.T) {
	b := realNodes(t, 3)
	var calls sync.WaitGroup
	for range 7 {
		l := b.locker()
		for range 20 {
			calls.Go(func() {
				// A busy machine can make the nodes too slow, which is no refusal.
				if _, err := l.TryAcquire(b.ctx, "pool", redlock.WithLimit(160)); errors.Is(err, redlock.ErrHeld) {
					t.Error(err)
				}
			})
		}
	}
	calls.Wait()
}

func TestTrySearchesAllSlotsForOneThatAMajorityHasFreeWithoutAPause(t *testing.T) {
	b, slots, ttl := realNodes(t, 3, redlock.WithMaxTTL(time.Hour)), redlock.WithLimit(91), redlock.WithTTL(time.Hour)
	var leases []*redlock.Lease
	takeOnAll := func(l *redlock.Locker) {
		leases = append(leases, b.try(l, "pool", slots, ttl))
		eventually(t, "all nodes have the slot", func() bool {
			return !slices.ContainsFunc(b.run(b.servers, "hvals", ledger), func(values any) bool {
				return strings.Count(fmt.Sprint(values), "g0091") < len(leases) // an entry's origin and limit
			})
		})
	}
	still := redlock.WithClock(newHandClock()) // a pause would never end
	l := b.locker(still)
	takeOnAll(l)
	for reached := range b.servers { // each of these slots will be free on one node alone
		holder := b.filteredLocker(func(node int, command string) error {
			if node != reached && slices.Contains(verbsOf(command), "release") {
				return os.ErrDeadlineExceeded
			}
			return nil
		}, still)
		for range 30 {
			takeOnAll(holder)
		}
	}
	for _, lease := range leases[1:] {
		failsWith(t, lease.Release(), redlock.ErrNoQuorum)
	}
	succeeds(t, leases[0].Release())

	for range 5 {
		lease := b.try(l, "pool", slots)
		same(t, "slot", lease.Slot(), leases[0].Slot())
		succeeds(t, lease.Release())
	}
}

func TestWaitingSetLetsAHolderTakeItsNamesOneByOne(t *testing.T) {
	onNodes(t, 3, func(t *testing.T, b *testbed) {
		one, both := b.locker(), b.locker()
		a := b.try(one, "a")
		set := b.waitFor(b.ctx, both, "b", redlock.WithNames("a"))
		b.awaitQueue(one, "b", 1)
		succeeds(t, errors.Join(b.acquire(one, "b").Release(), a.Release()))
		b.leaseFrom(set)
	})
}

func TestLargeSetQueuesInTheEnd(t *testing.T) {
	onNodes(t, 3, func(t *testing.T, b *testbed) {
		l, names := b.locker(), []string{"b", "c", "d", "e", "f", "g", "h", "i", "j"}
		a := b.try(l, "a")
		set := b.waitFor(b.ctx, b.locker(), "a", redlock.WithNames(names...))
		b.awaitQueue(l, "j", 1)
		succeeds(t, a.Release())
		b.refused(redlock.ErrHeld, l, "a")
		b.leaseFrom(set)
	})
}

func TestTicketsOfManyWaitersLastOnlyWhileTheirClientLives(t *testing.T) {
	b := realNodes(t, 1)
	const names = 1000
	holder, way := b.locker(), b.route()
	waiting := b.lockerVia(way)
	for i := range names {
		b.try(holder, fmt.Sprint("job", i), redlock.WithTTL(time.Minute))
		b.waitFor(b.ctx, waiting, fmt.Sprint("job", i))
	}
	last := fmt.Sprint("job", names-1)
	b.awaitQueue(holder, last, 1)
	eventually(t, "a heartbeat", func() bool {
		return slices.ContainsFunc(b.servers[0].Client().HKeys(b.ctx, ledger).Val(), func(field string) bool { return field[:2] == "~c" })
	})
	way[0].Retarget("")
	b.awaitQueue(holder, last, 0)
}

func TestShortLeasesThatASlowNodeMissedKeepItsCountersInStep(t *testing.T) {
	b := realNodes(t, 3)
	way := b.route()
	l := b.lockerVia(way)
	b.cycle(l, "job")
	b.awaitCopies("job", 0)
	b.run(b.servers[2:], "config", "resetstat")
	way[2].Freeze()
	const cycles = 50
	var last redlock.Token
	for range cycles {
		last = b.cycle(l, "job")
	}
	way[2].Heal()
	eventually(t, "the slow node has the last token", func() bool {
		return slices.Contains(b.servers[2].Client().HVals(b.ctx, ledger).Val(), fmt.Sprint(last))
	})
	// Each grant increments a counter.
	matches(t, "its increments", b.servers[2].Client().InfoMap(b.ctx, "commandstats").Item("Commandstats", "cmdstat_hincrby"), `(calls=\d,.*)?`)
}
