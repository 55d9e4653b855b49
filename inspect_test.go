package redlock_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/internal/proxy"
	"github.com/redlock/redlock/redlocktest"
)

func (b *testbed) inspect(l *redlock.Locker, name string) redlock.Status {
	b.t.Helper()
	s, err := l.Inspect(b.ctx, name)
	succeeds(b.t, err)
	return s
}

func TestInspectGivesFourDistinctAnswersAndWritesNothing(t *testing.T) {
	b := fiveNodes(t)
	holder := b.locker()
	b.try(holder, "held")
	b.awaitCopies("held", 5)
	succeeds(t, holder.Close())
	b.run(b.servers[:2], "set", "split", "one", "px", 600_000)
	b.run(b.servers[2:4], "set", "split", "another", "px", 600_000)

	r, before := b.route(), b.writes()
	l := b.lockerVia(r)
	for _, state := range []redlock.State{redlock.StateHeld, redlock.StateSplit, redlock.StateFree} {
		same(t, "state", b.inspect(l, string(state)).State, state)
	}
	r[:3].each(func(p *proxy.Proxy) { p.Retarget("") })
	s, err := l.Inspect(b.ctx, "held")
	failsWith(t, err, redlock.ErrNoQuorum)
	same(t, "state", s.State, redlock.StateNoQuorum)
	same(t, "views", len(s.Nodes), 5)
	_, err = l.List(b.ctx)
	failsWith(t, err, redlock.ErrNoQuorum)
	succeeds(t, l.Close())
	same(t, "writes", b.writes(), before)
}

func TestInspectDescribesTheHolderButNeverShowsItsOwner(t *testing.T) {
	onEveryFlavor(t, func(t *testing.T, b *testbed) {
		hand, l := newHandClock(), b.locker()
		lease := b.try(b.locker(redlock.WithClock(hand)), "job", redlock.WithTTL(time.Minute))
		b.waitFor(b.ctx, b.locker(), "job")
		b.awaitQueue(l, "job", 1)

		s := b.inspect(l, "job")
		host, _ := os.Hostname()
		same(t, "kind", s.Kind, redlock.KindExclusive)
		same(t, "waiters", s.Waiters, 1)
		left := s.Holders[0].Left
		same(t, "holder", s.Holders[0], redlock.Holder{
			Label: fmt.Sprint(host, ":", os.Getpid()), Since: time.UnixMilli(hand.Now().UnixMilli()), Token: lease.Token(), Left: left,
		})
		same(t, "most of a minute is left", left > 30*time.Second && left <= time.Minute, true)
		owner := b.run(b.servers[:1], "get", "job")[0].(string)[4:26]
		same(t, "the owner is shown", strings.Contains(fmt.Sprintf("%+v %+v", s, b.refused(redlock.ErrHeld, l, "job")), owner), false)
	})
}

func TestListShowsEachKind(t *testing.T) {
	onEveryFlavor(t, func(t *testing.T, b *testbed) {
		l := b.locker()
		b.cycle(l, "freed")
		b.try(l, "a", redlock.WithNames("b"))
		for range 2 {
			b.try(l, "doc", redlock.WithShared())
			b.try(l, "pool", redlock.WithLimit(7))
		}
		all, err := l.List(b.ctx)
		succeeds(t, err)
		var got []string
		for _, s := range all {
			got = append(got, fmt.Sprintf("%s %s %d/%d", s.Name, s.Kind, len(s.Holders), s.Limit))
		}
		same(t, "list", strings.Join(got, ", "), "a exclusive 1/0, b exclusive 1/0, doc shared 2/0, pool semaphore 2/7")
	})
}

// watch returns a function that gives the next change of name, as its state and labels.
func (b *testbed) watch(l *redlock.Locker, name string) (next func() string) {
	ctx, cancel := context.WithCancel(b.ctx)
	changes := make(chan string, 100)
	var wg sync.WaitGroup
	wg.Go(func() {
		for s, err := range l.Watch(ctx, name) {
			same(b.t, "an error comes with "+string(s.State), err != nil, s.State == redlock.StateNoQuorum)
			text := string(s.State)
			for _, h := range s.Holders {
				text += " " + h.Label
			}
			if s.State != redlock.StateSplit { // a slow handover shows as one
				changes <- text
			}
		}
	})
	b.t.Cleanup(func() { cancel(); wg.Wait() })
	return func() string { return receive(b.t, changes) }
}

func TestWatchFollowsHoldersExpiryAndOutages(t *testing.T) {
	b := fiveNodes(t)
	l, r := b.locker(), b.route()
	next := b.watch(b.lockerVia(r), "job")
	same(t, "at first", next(), "free")
	lease := b.try(l, "job", redlock.WithLabel("first")) // a watcher is in nobody's way
	same(t, "after a grant", next(), "held first")
	same(t, "waiters", b.inspect(l, "job").Waiters, 0)
	succeeds(t, lease.Extend(b.ctx))
	succeeds(t, lease.Release())
	same(t, "after a release", next(), "free")
	b.try(l, "job", redlock.WithLabel("second"), redlock.WithTTL(shortTTL), redlock.WithoutRenewal())
	same(t, "after a grant", next(), "held second")
	same(t, "after an expiry", next(), "free")
	r[:3].each(func(p *proxy.Proxy) { p.Retarget("") })
	same(t, "in an outage", next(), "no quorum")
	r[0].Retarget(b.servers[0].Addr())
	same(t, "after it", next(), "free")
}

func TestWatcherThatNeverPollsIsWoken(t *testing.T) {
	onEveryFlavor(t, func(t *testing.T, b *testbed) {
		l := b.locker()
		next := b.watch(b.locker(redlock.WithClock(newHandClock())), "job")
		same(t, "at first", next(), "free")
		lease := b.try(l, "job", redlock.WithLabel("first"))
		same(t, "after a grant", next(), "held first")
		succeeds(t, lease.Release())
		same(t, "after a release", next(), "free")
	})
}

func TestRevokedHolderCannotComeBackAndItsSuccessorWaitsForIt(t *testing.T) {
	onEveryFlavor(t, func(t *testing.T, b *testbed) {
		l, operator := b.locker(), b.locker()
		for name, kind := range map[string]redlock.LockOption{"one": redlock.WithNames(), "shared": redlock.WithShared(), "slots": redlock.WithLimit(1)} {
			lease := b.try(l, name, kind, redlock.WithLabel("hung"))
			revoked, err := operator.Revoke(b.ctx, name)
			succeeds(t, err)
			same(t, "revoked", fmt.Sprint(len(revoked), revoked[0].Label, revoked[0].Token), fmt.Sprint(1, "hung", lease.Token()))
			same(t, "shown as revoked", b.inspect(operator, name).Holders[0].Revoked, true)
			_ = b.refused(redlock.ErrHeld, operator, name)
			failsWith(t, lease.Extend(b.ctx), redlock.ErrRevoked)
			_ = b.refused(redlock.ErrHeld, operator, name)
			failsWith(t, lease.Release(), redlock.ErrLost)

			successor := b.acquire(l, name, kind)
			succeeds(t, successor.Extend(b.ctx))
		}
		revoked, err := operator.Revoke(b.ctx, "free")
		succeeds(t, err)
		same(t, "holders of a free name", len(revoked), 0)
	})
}

func TestRevokedHolderLearnsByRenewalAndExpires(t *testing.T) {
	b := fiveNodes(t)
	operator := b.locker()
	lease := b.try(b.locker(), "job", redlock.WithTTL(shortTTL))
	ctx := lease.Context()
	_, err := operator.Revoke(b.ctx, "job")
	succeeds(t, err)
	successor := b.acquire(operator, "job")
	failsWith(t, context.Cause(ctx), redlock.ErrRevoked)
	rises(t, lease.Token(), successor.Token())
}

func TestHooksAndTheLoggerHearALeasesLife(t *testing.T) {
	type key struct{}
	b := fiveNodes(t)
	hand := newHandClock()
	var events []string
	var log bytes.Buffer
	l := b.locker(redlock.WithClock(hand), redlock.WithLogger(slog.New(slog.NewTextHandler(&log, nil))),
		redlock.WithHook(func(ctx context.Context, e redlock.Event) {
			if e.Name != "" { // these come on the test's goroutine
				events = append(events, fmt.Sprint(ctx.Value(key{}), " ", e.Kind, " ", e.Duration, e.Token > 0, e.Err != nil))
			}
		}))
	b.ctx = context.WithValue(b.ctx, key{}, "traced")
	lease := b.try(l, "job")
	_ = b.refused(redlock.ErrHeld, l, "job")
	hand.skip(time.Minute)
	failsWith(t, lease.Release(), redlock.ErrLost)
	succeeds(t, l.Close())

	want := []string{"traced acquire 0s true false", "traced acquire 0s false true", "traced lost 1m0s true true", "traced release 1m0s true true"}
	if !slices.Equal(events, want) {
		t.Errorf("events %q, want %q", events, want)
	}
	same(t, "warnings of the loss", strings.Count(log.String(), `level=WARN msg="redlock: lost" name=job`), 1)
}

// One node's value may be the token of quite another lease.
func TestRevokeShowsNoTokenThatAMajorityDoesNotShare(t *testing.T) {
	t.Parallel()
	nodes := redlocktest.Run(t, 3)
	l, err := redlock.Open(t.Context(), nodes.URLs())
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	stray := "rl1:" + strings.Repeat("A", 22) + " 1 stray 0000000000000007"
	if err := nodes.Clients()[0].Set(t.Context(), "x", stray, time.Minute).Err(); err != nil {
		t.Fatal(err)
	}
	nodes.Stop(2)
	if holders, err := l.Revoke(t.Context(), "x"); err != nil || len(holders) != 1 || holders[0].Token != 0 {
		t.Errorf("Revoke gave %+v, %v", holders, err)
	}
}

func TestRevokePassesOverAnOwnerThatCannotHaveAMajority(t *testing.T) {
	b := fiveNodes(t)
	b.run(b.servers[:1], "flushall") // this one is quarantined, and must not count twice
	b.run(b.servers[:2], "set", "x", "rl1:"+strings.Repeat("A", 22)+" 1 stray 0000000000000007", "px", 600_000)
	l := b.locker()
	eventually(t, "Revoke hears all nodes, and finds no holder", func() bool {
		holders, err := l.Revoke(b.ctx, "x")
		return err == nil && len(holders) == 0
	})
}

func TestQuorumErrorMadeByHandIsAnOutage(t *testing.T) {
	err := &redlock.QuorumError{Name: "job"}
	failsWith(t, err, redlock.ErrNoQuorum, "job")
	same(t, "it speaks of new nodes", strings.Contains(err.Error(), "WithNewNodes"), false)
}
