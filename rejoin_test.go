package redlock_test

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/internal/proxy"
	"github.com/redlock/redlock/internal/redistest"
)

func TestNodesThatRestartInTurnRememberAllThatIsHeld(t *testing.T) {
	onEveryFlavor(t, func(t *testing.T, b *testbed) {
		gone, fixed := b.locker(), redlock.WithoutRenewal()
		long := redlock.WithTTL(30 * time.Minute)
		exclusive := b.try(gone, "exclusive", long, fixed)
		b.try(gone, "a", redlock.WithNames("b"), long, fixed)
		for range 2 {
			b.try(gone, "readers", redlock.WithShared(), long, fixed)
			b.try(gone, "slots", redlock.WithLimit(2), long, fixed)
		}
		b.cycle(gone, "hourly", redlock.WithMinHold(55*time.Minute))
		released := b.cycle(gone, "released", long)
		succeeds(t, gone.Close())

		l := b.locker()
		revoked := b.try(l, "revoked", long, fixed)
		_, err := l.Revoke(b.ctx, "revoked")
		succeeds(t, err)
		for _, s := range b.servers { // MaxTTL is an hour, so only a copy can end each quarantine.
			succeeds(t, s.RestartEmpty())
			b.awaitVoters(l)
		}

		for _, name := range []string{"exclusive", "a", "b", "readers", "hourly"} {
			b.refused(redlock.ErrHeld, l, name)
		}
		b.refused(redlock.ErrHeld, l, "slots", redlock.WithLimit(2))
		b.try(l, "readers", redlock.WithShared())
		failsWith(t, revoked.Extend(b.ctx), redlock.ErrRevoked)
		rises(t, released, b.try(l, "released").Token())
		s, err := l.Inspect(b.ctx, "exclusive")
		succeeds(t, err)
		same(t, "token", s.Holders[0].Token, exclusive.Token())
	}, redlock.WithMaxTTL(time.Hour))
}

func TestCopyWritesFewEntriesInEachScript(t *testing.T) {
	b := realNodes(t, 3, redlock.WithMaxTTL(time.Hour))
	var names []string
	for i := range 1000 {
		names = append(names, fmt.Sprint("held:", i))
	}
	gone := b.locker()
	b.acquire(gone, "set", redlock.WithNames(names...), redlock.WithTTL(time.Hour), redlock.WithoutRenewal())
	succeeds(t, gone.Close())

	var copied atomic.Int64
	l := b.filteredLocker(func(_ int, command string) error {
		entries := strings.Count(command, "\nheld:")
		if copied.Add(int64(entries)); entries > 32 {
			t.Errorf("one script copies %d entries", entries)
		}
		return nil
	})
	succeeds(t, b.servers[0].RestartEmpty())
	b.awaitVoters(l)
	if n := copied.Load(); n < int64(len(names)) {
		t.Errorf("%d entries were copied, of %d", n, len(names))
	}
}

func TestLongHoldsAreCopiedToANodeThatSatOutItsQuarantine(t *testing.T) {
	onNodes(t, 3, func(t *testing.T, b *testbed) {
		l := b.locker()
		b.cycle(l, "hourly", redlock.WithMinHold(time.Hour))
		b.awaitCopies("hourly", 3)
		succeeds(t, b.servers[0].RestartEmpty())
		b.awaitCopies("hourly", 3)
	}, redlock.WithMaxTTL(time.Second))
}

func TestRevokingALongHoldFreesItsNameAfterMaxTTL(t *testing.T) {
	onNodes(t, 3, func(t *testing.T, b *testbed) {
		l := b.locker()
		b.cycle(l, "hourly", redlock.WithMinHold(time.Hour))
		b.throughout(1500*time.Millisecond, func() { b.refused(redlock.ErrHeld, l, "hourly") })
		_, err := l.Revoke(b.ctx, "hourly")
		succeeds(t, err)
		b.acquire(l, "hourly")
	}, redlock.WithMaxTTL(time.Second))
}

func TestDeletingAnyOneKeyGivesNoSecondHolderAndNoOldToken(t *testing.T) {
	t.Parallel()
	for _, key := range []string{"job", "redlock:marker", ledger} {
		t.Run(key, func(t *testing.T) {
			b := realNodes(t, 1, redlock.WithMaxTTL(2*time.Second))
			lease := b.acquire(b.locker(), "job", redlock.WithoutRenewal())
			b.run(b.servers, "del", key)
			b.run(b.servers, "config", "resetstat")
			next := b.acquire(b.locker(), "job")
			same(t, "what is left of the first lease", lease.ValidFor(), 0)
			rises(t, lease.Token(), next.Token())
		})
	}
}

func TestOldServerThatKeepsItsConnectionsGivesNoSecondVote(t *testing.T) {
	t.Parallel()
	for _, nodes := range []int{1, 3} {
		t.Run(fmt.Sprint(nodes, " nodes"), func(t *testing.T) {
			b := realNodes(t, nodes, redlock.WithMaxTTL(2*time.Second))
			oldWay, newWay := b.route(), b.route()
			old := b.lockerVia(oldWay)
			b.cycle(old, "job")
			successor := redistest.Run(t, redistest.Redis7, 1)[0]
			oldWay[0].Move(successor.Addr())
			newWay[0].Retarget(successor.Addr())
			if nodes == 3 { // Each client needs the address that moved.
				oldWay[1].Retarget("")
				newWay[2].Retarget("")
			}

			lease := b.acquire(b.lockerVia(newWay), "job")
			eventually(t, "the old client hears of the holder", func() bool {
				second, err := old.TryAcquire(b.ctx, "job")
				if second != nil && lease.ValidFor() > 0 {
					t.Fatal("two holders")
				}
				return second != nil || errors.Is(err, redlock.ErrHeld)
			})
		})
	}
}

func TestClientLeavesAMasterThatHasBecomeAReplica(t *testing.T) {
	b := realNodes(t, 1, redlock.WithMaxTTL(time.Second))
	way := b.route()
	l := b.lockerVia(way)
	before := b.cycle(l, "job")
	successor := redistest.Run(t, redistest.Redis7, 1)[0]
	host, port, _ := net.SplitHostPort(successor.Addr())
	b.run(b.servers, "replicaof", host, port)
	way[0].Move(successor.Addr())
	rises(t, before, b.acquire(l, "job").Token())
}

func TestReplicationIDThatReturnsToZerosCostsNoQuarantine(t *testing.T) {
	t.Parallel()
	b := unusedNodes(t, redistest.Redis7, 2, "--repl-backlog-ttl", "1", "--repl-diskless-sync-delay", "0")
	host, port, _ := net.SplitHostPort(b.servers[1].Addr())
	b.servers = b.servers[:1]
	replid2 := func() string {
		return b.servers[0].Client().InfoMap(b.ctx, "replication").Item("Replication", "master_replid2")
	}
	b.run(b.servers, "replicaof", host, port)
	eventually(t, "the replica's copy", func() bool {
		return strings.Contains(b.servers[0].Client().Info(b.ctx, "replication").Val(), "master_link_status:up")
	})
	b.run(b.servers, "config", "set", "repl-backlog-ttl", "3600")
	b.run(b.servers, "replicaof", "no", "one")
	l := b.founded().locker()
	same(t, "zeros at first", strings.Trim(replid2(), "0") == "", false)
	b.run(b.servers, "config", "set", "repl-backlog-ttl", "1")
	eventually(t, "the backlog is freed", func() bool { return strings.Trim(replid2(), "0") == "" })
	b.try(b.locker(), "job")
	b.try(l, "other")
}

func TestLeftoverClientWithAnotherMaxTTLHarmsOnlyItself(t *testing.T) {
	onNodes(t, 3, func(t *testing.T, b *testbed) {
		leftover, changed := b.locker(), redlock.WithMaxTTL(time.Hour)
		b.cycle(leftover, "job")
		succeeds(t, b.locker(changed, redlock.WithMaxTTLChange()).Close())
		eventually(t, "the leftover client is refused", func() bool {
			_, err := leftover.TryAcquire(b.ctx, "other")
			return errors.Is(err, redlock.ErrInvalid)
		})
		succeeds(t, b.servers[0].RestartEmpty())
		eventually(t, "it has seen the empty node", func() bool {
			s, _ := leftover.Inspect(b.ctx, "job") // there is no quorum for it
			return s.Nodes[0].Outcome == redlock.NodeQuarantined
		})
		same(t, "keys there", b.run(b.servers[:1], "dbsize")[0], any(int64(0)))
		b.awaitVoters(b.locker(changed))
	})
}

func TestReadOnlyLockerWritesNothingAndLocksNothing(t *testing.T) {
	t.Parallel()
	b := unusedNodes(t, redistest.Redis7, 3)
	l := b.locker(redlock.WithReadOnly())
	b.refused(redlock.ErrInvalid, l, "job")
	_, err := l.List(b.ctx)
	failsWith(t, err, redlock.ErrNoQuorum, "quarantine")
	_, _ = redlock.Diagnose(b.ctx, b.servers.Addrs()) // the count of writes is what matters
	same(t, "writes", b.writes(), 0)

	b.try(b.founded().locker(), "job")
	for status, err := range l.Watch(b.ctx, "job") {
		succeeds(t, err)
		same(t, "state", status.State, redlock.StateHeld)
		break
	}
}

func TestMinTokenLiftsTokensAndPeersLiftANodeThatForgot(t *testing.T) {
	onNodes(t, 3, func(t *testing.T, b *testbed) {
		l := b.locker(redlock.WithMinToken(1 << 52))
		last := b.cycle(l, "job")
		rises(t, 1<<52, last)
		for _, s := range b.servers { // MaxTTL is too short for a rejoin, so each comes back with a floor from its clock.
			succeeds(t, s.RestartEmpty())
			b.awaitVoters(l)
			eventually(t, "the node is lifted", func() bool {
				floor, _ := s.Client().HGet(b.ctx, ledger, "floor").Int64() // zero while it has none
				return redlock.Token(floor) >= last
			})
		}
		rises(t, last, b.cycle(l, "job"))
	}, redlock.WithMaxTTL(time.Second))
}

// A logBook is a log that a test can read while it is written.
type logBook struct {
	mu    sync.Mutex
	lines []string
}

func (l *logBook) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lines = append(l.lines, string(line))
	return len(line), nil
}

func (l *logBook) option() redlock.Option {
	return redlock.WithLogger(slog.New(slog.NewTextHandler(l, &slog.HandlerOptions{Level: slog.LevelDebug})))
}

func (l *logBook) with(text string) []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(l.lines), func(line string) bool { return !strings.Contains(line, text) })
}

func TestCallsThatWaitForAQuarantineSaySoOnce(t *testing.T) {
	t.Parallel()
	b, log := unusedNodes(t, redistest.Redis7, 1), &logBook{}
	l := b.locker(redlock.WithMaxTTL(3*time.Second), log.option())
	first, second := b.waitFor(b.ctx, l, "a"), b.waitFor(b.ctx, l, "b")
	b.leaseFrom(first)
	b.leaseFrom(second)
	warnings := log.with("waiting for a node's quarantine")
	same(t, "warnings", len(warnings), 1)
	matches(t, "the warning", warnings[0], `(?s).*level=WARN.*for=\S+s why="it is new.*redlock init.*`)
}

func TestCallersWordWaitsForServersThatStartLate(t *testing.T) {
	t.Parallel()
	b := unusedNodes(t, redistest.Redis7, 3)
	way := b.route()
	way.each(func(p *proxy.Proxy) { p.Retarget("") })
	l := b.lockerVia(way, redlock.WithNewNodes())
	for i, p := range way {
		p.Retarget(b.servers[i].Addr())
	}
	b.acquire(l, "job")
	same(t, "founded", strings.Contains(fmt.Sprint(b.run(b.servers, "hget", ledger, "marker")), "founded"), true)
}

func TestCallersWordRunsOutAndSaysSo(t *testing.T) {
	t.Parallel()
	b, log := unusedNodes(t, redistest.Redis7, 3), &logBook{}
	way := b.route()
	way[2].Retarget("")
	l := b.lockerVia(way, redlock.WithNewNodes(), log.option())
	eventually(t, "the warning", func() bool { return len(log.with("WithNewNodes was not used")) == 1 })
	way[2].Retarget(b.servers[2].Addr())
	b.throughout(time.Second, func() { b.refused(redlock.ErrNoQuorum, l, "job") })
}

func TestErrorsOfAServerNameTheirCause(t *testing.T) {
	b := realNodes(t, 1)
	l := b.locker()
	b.try(l, "job")
	b.run(b.servers, "acl", "setuser", "default", "-hscan")
	_, err := l.List(b.ctx)
	failsWith(t, err, redlock.ErrNoQuorum, "ACL")

	b.run(b.servers, "acl", "setuser", "default", "-time")
	_, err = redlock.Open(b.ctx, b.servers.Addrs(), b.opts...)
	failsWith(t, err, redlock.ErrDenied, "TIME")

	b.run(b.servers, "acl", "setuser", "default", "+time")
	b.run(b.servers, "config", "set", "maxclients", "1")
	failsWith(t, b.refused(redlock.ErrNoQuorum, b.locker(), "other"), redlock.ErrNoQuorum, "maxclients")
}
