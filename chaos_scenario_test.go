package redlock_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/internal/sim"
)

// A scenario is a scripted run: five nodes, a holder whose clock the script
// steps by hand, and a rival.
type scenario struct {
	*simulation
	t             *testing.T
	mock          *clock.Mock
	holder, rival *client
}

const scenarioTTL = time.Second

func script(t *testing.T, steps func(s scenario)) {
	synctest.Test(t, func(t *testing.T) {
		config := setup{nodes: 5, clients: 1, names: 1, ttl: scenarioTTL, maxTTL: scenarioTTL, delay: time.Millisecond}
		s := scenario{simulation: newSimulation(1, config, twist{}), t: t, mock: clock.NewMock()}
		s.rival, s.holder = s.members[0], s.addClient("H", redlock.WithClock(s.mock))
		s.awaitWorkers("in New")
		steps(s)
		s.pass(2 * patrolPeriod)
		s.finish().report(t)
	})
}

// pass lets d go by for the world and for the holder.
func (s scenario) pass(d time.Duration) {
	const step = 10 * time.Millisecond
	for range d / step {
		s.mock.Add(step)
		s.world.Run(step)
	}
}

func (s scenario) call(c *client, f func()) {
	s.spawn(c, f)
	for s.world.Run(10 * time.Millisecond); s.running.Load() > 0; {
		s.pass(10 * time.Millisecond)
	}
}

func (s scenario) try(c *client, opts ...redlock.LockOption) (lease *redlock.Lease, err error) {
	s.call(c, func() { lease, err = c.locker.TryAcquire(context.Background(), "x", opts...) })
	return lease, err
}

func (s scenario) take(c *client, opts ...redlock.LockOption) *redlock.Lease {
	s.t.Helper()
	lease, err := s.try(c, opts...)
	if err != nil {
		s.t.Fatal(err)
	}
	return lease
}

func (s scenario) release(c *client, lease *redlock.Lease) (err error) {
	s.call(c, func() { err = lease.Release() })
	return err
}

func TestChaosHolderOutlivesTheEmptyRestartOfEveryNode(t *testing.T) {
	script(t, func(s scenario) {
		lease := s.take(s.holder)
		for _, n := range s.world.Nodes {
			s.restartEmpty(n)
			s.pass(scenarioTTL / 2)
			if _, err := s.try(s.rival); err == nil || lease.ValidFor() == 0 {
				s.t.Fatalf("after the restart of %s the rival got %v, and the holder %v", n.Name, err, context.Cause(lease.Context()))
			}
		}
		s.pass(2 * scenarioTTL)
		if err := s.release(s.holder, lease); err != nil {
			s.t.Fatal(err)
		}
		if next := s.take(s.rival); next.Token() <= lease.Token() || s.release(s.rival, next) != nil {
			s.t.Errorf("token %d follows %d", next.Token(), lease.Token())
		}
	})
}

func TestChaosCutOffHolderIsToldWhileItsRenewalHangs(t *testing.T) {
	script(t, func(s scenario) {
		lease := s.take(s.holder)
		for _, link := range s.holder.Links[:3] {
			link.Cut(sim.Requests, 3*scenarioTTL)
		}
		for ctx := lease.Context(); ctx.Err() == nil; {
			s.pass(10 * time.Millisecond)
		}
		if _, err := s.try(s.rival); !errors.Is(err, redlock.ErrHeld) {
			s.t.Errorf("when the holder was told, the rival got %v", err)
		}
		s.pass(scenarioTTL)
		next := s.take(s.rival)
		if err := s.release(s.holder, lease); !errors.Is(err, redlock.ErrLost) || s.release(s.rival, next) != nil {
			s.t.Errorf("the old holder's release gave %v", err)
		}
	})
}

func TestChaosLeaseThatEndedOnItsOwnClockWritesNothing(t *testing.T) {
	script(t, func(s scenario) {
		lease := s.take(s.holder, redlock.WithoutRenewal())
		s.pass(scenarioTTL + 100*time.Millisecond)
		var err error
		s.call(s.holder, func() { err = lease.Extend(context.Background()) })
		if !errors.Is(err, redlock.ErrLost) || slices.Contains(s.world.Nodes[0].Keys(), "x") {
			s.t.Errorf("Extend gave %v, and the node has %q", err, s.world.Nodes[0].Keys())
		}
	})
}

// Without its expiry, a reader's entry would hold the name for ever.
func TestChaosEvictingOneKeyOfTheIndexLeavesNothingBehind(t *testing.T) {
	for _, key := range []string{"redlock:index", "redlock:expiry", "redlock:busy", "redlock:anybusy"} {
		script(t, func(s scenario) {
			lease := s.take(s.holder, redlock.WithShared())
			for _, n := range s.world.Nodes {
				n.Evict(key)
			}
			s.pass(3 * scenarioTTL)
			if _, err := s.try(s.rival); !errors.Is(err, redlock.ErrHeld) {
				s.t.Errorf("without %s, a writer beside the reader got %v", key, err)
			}
			if err := errors.Join(s.release(s.holder, lease), s.release(s.rival, s.take(s.rival))); err != nil {
				s.t.Error(err)
			}
		})
	}
}

// A client learns of a restart from its script being gone, so no client that
// leaves the old marker in place may load that script.
func TestChaosRestartIsSeenAfterAnotherClientLoadedTheScript(t *testing.T) {
	script(t, func(s scenario) {
		var snapshots []sim.Snapshot
		for _, n := range s.world.Nodes {
			snapshots = append(snapshots, n.Snapshot())
		}
		s.pass(200 * time.Millisecond)
		lease := s.take(s.holder)
		_, _ = s.try(s.rival) // it now trusts the markers
		for i, n := range s.world.Nodes {
			n.StartBehindProxy(snapshots[i])
		}
		s.addClient("P", redlock.WithPlainRedlock())
		s.awaitWorkers("in New")
		s.pass(10 * time.Millisecond)
		if _, err := s.try(s.rival); !errors.Is(err, redlock.ErrNoQuorum) {
			s.t.Errorf("beside a valid lease the rival got %v", err)
		}
		_ = s.release(s.holder, lease)
	})
}

func TestChaosSemaphoreWithRoomDoesNotOvertakeAWaitingWriter(t *testing.T) {
	script(t, func(s scenario) {
		slot := s.take(s.holder, redlock.WithLimit(3))
		var writer *redlock.Lease
		s.rival.Go(0, func() { writer, _ = s.rival.locker.Acquire(context.Background(), "x") })
		s.pass(100 * time.Millisecond)
		if _, err := s.try(s.holder, redlock.WithLimit(3)); !errors.Is(err, redlock.ErrHeld) {
			s.t.Errorf("behind a waiting writer, a semaphore's caller got %v", err)
		}
		_ = s.release(s.holder, slot)
		if s.pass(2 * scenarioTTL); writer == nil || s.release(s.rival, writer) != nil {
			s.t.Error("the writer was not served")
		}
	})
}

func TestChaosCloseUndoesAnAttemptThatIsStillWaitingForVotes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSimulation(1, setup{nodes: 3, clients: 1, names: 1, ttl: time.Minute, maxTTL: time.Minute, delay: time.Millisecond}, twist{})
		c := s.members[0]
		s.spawn(c, func() { _ = s.addWorker(c, "A1").takeTurn() })
		s.awaitWorkers("at first")
		s.world.Run(100 * time.Millisecond)
		for _, link := range c.Links {
			link.Stall(sim.Replies, 1200*time.Millisecond)
		}
		c.Go(0, func() {
			if _, err := c.locker.Acquire(context.Background(), "x"); !errors.Is(err, redlock.ErrClosed) {
				t.Errorf("Acquire gave %v", err)
			}
		})
		s.world.Run(10 * time.Millisecond)
		s.finish().report(t)
	})
}
