package redlock_test

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/benbjohnson/clock"
	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/internal/proxy"
)

// servedInOrder queues a waiter from each new Locker, and hands the lock down the queue.
func servedInOrder(b *testbed, newLocker func() *redlock.Locker) {
	b.t.Helper()
	l := newLocker()
	lease := b.try(l, "job")
	var waiters []<-chan granted
	for i := range 5 {
		waiters = append(waiters, b.waitFor(b.ctx, newLocker(), "job"))
		b.awaitQueue(l, "job", i+1)
	}
	for _, waiter := range waiters {
		succeeds(b.t, lease.Release())
		_ = b.refused(redlock.ErrHeld, l, "job") // nobody jumps the queue
		next := b.leaseFrom(waiter)              // it hangs if a later one got in
		rises(b.t, lease.Token(), next.Token())
		lease = next
	}
	b.awaitQueue(l, "job", 0)
}

func TestWaitersAreServedInOrderOfArrival(t *testing.T) {
	onEveryFlavor(t, func(_ *testing.T, b *testbed) { servedInOrder(b, func() *redlock.Locker { return b.locker() }) })
}

func TestWaitingWorksWherePubSubIsDenied(t *testing.T) {
	onRealFlavors(t, func(t *testing.T, b *testbed) {
		b.run(b.servers, "acl", "setuser", "mute", "on", ">mute", "~*", "+@all", "resetchannels")
		servedInOrder(b, func() *redlock.Locker {
			var clients []redis.UniversalClient
			for _, addr := range b.servers.Addrs() {
				clients = append(clients, b.client(&redis.Options{Addr: addr, Username: "mute", Password: "mute"}))
			}
			return b.lockerOn(clients)
		})
		same(t, "channels", b.info(0, "pubsub_channels"), 0)
	})
}

func TestReleaseWakesAWaiterThatNeverPolls(t *testing.T) {
	onEveryFlavor(t, func(t *testing.T, b *testbed) {
		l := b.locker()
		lease := b.try(l, "job")
		b.awaitCopies("job", 3)
		waiter := b.waitFor(b.ctx, b.locker(redlock.WithClock(newHandClock())), "job")
		b.awaitQueue(l, "job", 1)
		succeeds(t, lease.Release())
		b.leaseFrom(waiter)
	})
}

func TestCancelledWaiterLeavesTheQueueAtOnce(t *testing.T) {
	onFiveNodes(t, func(t *testing.T, b *testbed) {
		l, shared := b.locker(), b.locker()
		lease := b.try(l, "job")
		ctx, cancel := context.WithCancel(b.ctx)
		defer cancel()
		quitters := []<-chan granted{b.waitFor(ctx, b.locker(), "job"), b.waitFor(ctx, shared, "job")}
		b.awaitQueue(l, "job", 2)
		patient := b.waitFor(b.ctx, shared, "job") // behind a quitter of its own process
		cancel()
		for _, quitter := range quitters {
			err := receive(t, quitter).err
			failsWith(t, err, context.Canceled)
			failsWith(t, err, redlock.ErrHeld)
		}
		b.awaitQueue(l, "job", 1)
		succeeds(t, lease.Release())
		succeeds(t, b.leaseFrom(patient).Release())
		b.try(l, "job") // a ticket left behind would refuse this
	})
}

func TestKilledWaitersAllGoTogether(t *testing.T) {
	onNodes(t, 1, func(t *testing.T, b *testbed) { // on five embedded nodes, the waiters' polls would take a whole core
		l, r := b.locker(), b.route()
		lease := b.try(l, "job")
		for range 10 {
			// A poll that is on its way when they are cut off may still be granted.
			b.waitFor(b.ctx, b.lockerVia(r), "job", redlock.WithTTL(2*time.Second))
		}
		b.awaitQueue(l, "job", 10)
		eleventh := b.waitFor(b.ctx, b.locker(), "job")
		b.awaitQueue(l, "job", 11)
		r.each((*proxy.Proxy).Cut)
		succeeds(t, lease.Release())
		select {
		case g := <-eleventh:
			succeeds(t, g.err)
		case <-time.After(5 * time.Second):
			t.Fatal("it still waits after five lives of a ticket")
		}
	})
}

func TestCutOffWaiterDoesNotBlockTheNodesThatItStillReaches(t *testing.T) {
	onFiveNodes(t, func(t *testing.T, b *testbed) {
		l, r := b.locker(), b.route()
		lease := b.try(l, "job")
		b.waitFor(b.ctx, b.lockerVia(r), "job")
		b.awaitQueue(l, "job", 1)
		r[:3].each((*proxy.Proxy).Cut)
		b.kill(0, 1) // so the next holder needs both nodes that the waiter reaches
		succeeds(t, lease.Release())
		b.acquire(l, "job")
	})
}

func TestWaiterFollowsAHolderThatDied(t *testing.T) {
	onFiveNodes(t, func(t *testing.T, b *testbed) {
		l := b.locker()
		dead := b.try(l, "job", redlock.WithTTL(shortTTL))
		succeeds(t, l.Close())
		rises(t, dead.Token(), b.acquire(b.locker(), "job").Token())
	})
}

func TestAThousandWaitersCostANodeFewCommands(t *testing.T) {
	b := realNodes(t, 3)
	l := b.locker()
	lease := b.try(b.locker(), "job")
	var group errgroup.Group
	var started sync.WaitGroup
	var turns atomic.Int32
	ctx, cancel := context.WithCancel(b.ctx)
	defer cancel()
	for range 1000 {
		started.Add(1)
		group.Go(func() error {
			started.Done()
			err := l.Do(ctx, "job", func(context.Context, *redlock.Lease) error {
				if turns.Add(1) == 100 {
					cancel() // the rest give up together
				}
				return nil
			})
			if errors.Is(err, context.Canceled) {
				return nil
			}
			return err
		})
	}
	started.Wait()
	b.awaitQueue(l, "job", 1)
	eventually(t, "all are in line", func() bool { return l.InLine() == 1000 })

	began, before := time.Now(), b.info(0, "total_commands_processed") // it counts those inside scripts
	eventually(t, "two seconds have passed", func() bool {
		succeeds(t, lease.Context().Err())
		return time.Since(began) > 2*time.Second
	})
	if rate := float64(b.info(0, "total_commands_processed")-before) / time.Since(began).Seconds(); rate > 200 {
		t.Errorf("%.0f commands a second, want at most 200", rate)
	}
	succeeds(t, lease.Release())
	succeeds(t, group.Wait())
	same(t, "turns", turns.Load(), 100)
	b.awaitQueue(l, "job", 0)
}

// tryTogether has all the Lockers try at one moment, and returns the winners.
func (b *testbed) tryTogether(lockers []*redlock.Locker, name string, opts ...redlock.LockOption) (winners []*redlock.Lease) {
	b.t.Helper()
	var tries []<-chan granted
	for _, l := range lockers {
		tries = append(tries, b.waitFor(b.ctx, l, name, append([]redlock.LockOption{redlock.WithoutWaiting()}, opts...)...))
	}
	for _, try := range tries {
		if g := receive(b.t, try); g.err == nil {
			winners = append(winners, g.lease)
		} else {
			failsWith(b.t, g.err, redlock.ErrHeld)
		}
	}
	return winners
}

// scatteredLockers returns five Lockers, each nearest to another node.
func (b *testbed) scatteredLockers() (lockers []*redlock.Locker) {
	for home := range 5 {
		r := b.route()
		for i, p := range r {
			p.SetDelay(time.Duration((i-home+5)%5) * 6 * time.Millisecond)
		}
		lockers = append(lockers, b.lockerVia(r))
	}
	return lockers
}

func TestExactlyOneOfSimultaneousTriesWins(t *testing.T) {
	t.Parallel()
	for name, lockers := range map[string]func(*testbed) []*redlock.Locker{
		"one process": func(b *testbed) []*redlock.Locker {
			l := b.locker()
			return []*redlock.Locker{l, l, l, l, l, l, l, l}
		},
		"many processes": func(b *testbed) []*redlock.Locker {
			return []*redlock.Locker{b.locker(), b.locker(), b.locker(), b.locker(), b.locker(), b.locker()}
		},
		"each nearest to other nodes": (*testbed).scatteredLockers,
		"a tie on four live nodes": func(b *testbed) []*redlock.Locker {
			lockers := b.scatteredLockers()
			b.kill(4)
			return []*redlock.Locker{lockers[0], lockers[2]}
		},
	} {
		t.Run(name, func(t *testing.T) {
			onFiveNodes(t, func(t *testing.T, b *testbed) {
				lockers := lockers(b)
				for round := range 10 {
					same(t, "winners", len(b.tryTogether(lockers, strconv.Itoa(round))), 1)
				}
			}, redlock.WithClock(slowClock{clock.New(), time.Now()}))
		})
	}
}
