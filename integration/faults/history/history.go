// Package history records who held which name when, and judges the record apart from the run.
// Its times come from the wall clock, which all processes of a machine share.
package history

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/redlock/redlock"
)

// A Kind is the way in which a lease holds its names.
type Kind string

// The kinds of lease. A Foreign one is another library's: exclusive, and without a token.
const (
	Exclusive Kind = "exclusive"
	Several   Kind = "several names"
	Shared    Kind = "shared"
	Semaphore Kind = "semaphore"
	Foreign   Kind = "foreign"
)

// A Lease is one grant, as its holder saw it.
type Lease struct {
	ID, Client string
	Kind       Kind
	Names      []string
	Limit      int // a semaphore's number of slots
	Slot       int
	Token      redlock.Token

	Called, Granted time.Time
	// Until is the start of the release, or the end of the validity that the
	// holder was last promised, whichever is earlier.
	Until time.Time
	Lost  bool
}

func (l Lease) String() string {
	const layout = "15:04:05.000000"
	return fmt.Sprintf("%s held %q (%s, slot %d, token %d) from %s to %s",
		l.Client, l.Names, l.Kind, l.Slot, l.Token, l.Granted.Format(layout), l.Until.Format(layout))
}

// Hold takes the lease that the Client, Kind, Names and Limit of l describe, and
// holds it for d, or until ctx ends or it is lost. It reports each new version of
// the lease before it acts on it, so the last report is true even if the process is killed.
func Hold(ctx context.Context, locker *redlock.Locker, l Lease, d time.Duration, report func(Lease), opts ...redlock.LockOption) error {
	opts = append(slices.Clip(opts), redlock.WithNames(l.Names[1:]...))
	switch l.Kind {
	case Shared:
		opts = append(opts, redlock.WithShared())
	case Semaphore:
		opts = append(opts, redlock.WithLimit(l.Limit))
	}
	l.ID, l.Called = rand.Text(), time.Now()
	lease, err := locker.Acquire(ctx, l.Names[0], opts...)
	if err != nil {
		return err
	}
	l.Granted, l.Token, l.Slot = time.Now(), lease.Token(), lease.Slot()
	l.Until = l.Granted

	const poll = 50 * time.Millisecond
	for done := l.Granted.Add(d); ; {
		// The clock is read first, so that a pause can only shorten the claim.
		now, valid := time.Now(), lease.ValidFor()
		if l.Lost = valid == 0; !l.Lost && now.Add(valid).Sub(l.Until) > time.Millisecond {
			l.Until = now.Add(valid)
			report(l)
		}
		if l.Lost || !now.Before(done) || ctx.Err() != nil {
			break
		}
		time.Sleep(min(poll, done.Sub(now)))
	}
	if now := time.Now(); now.Before(l.Until) {
		l.Until = now
	}
	report(l)
	if err := lease.Release(); !errors.Is(err, redlock.ErrLost) && !errors.Is(err, redlock.ErrNoQuorum) {
		return err
	}
	return nil
}

// A Log keeps the latest version of each lease. It is safe for concurrent use.
type Log struct {
	mu     sync.Mutex
	leases map[string]Lease
	latest time.Time
}

// Add records a lease, in place of the earlier version with its ID.
func (g *Log) Add(l Lease) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.leases == nil {
		g.leases = map[string]Lease{}
	}
	g.leases[l.ID] = l
	if l.Granted.After(g.latest) {
		g.latest = l.Granted
	}
}

// LatestGrant returns the time of the latest grant.
func (g *Log) LatestGrant() time.Time {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.latest
}

// Leases returns the leases in the order of their grants.
func (g *Log) Leases() []Lease {
	g.mu.Lock()
	leases := slices.Collect(maps.Values(g.leases))
	g.mu.Unlock()
	slices.SortFunc(leases, func(a, b Lease) int { return a.Granted.Compare(b.Granted) })
	return leases
}

// Grants counts each client's leases that were granted after since.
func (g *Log) Grants(since time.Time) map[string]int {
	g.mu.Lock()
	defer g.mu.Unlock()
	grants := map[string]int{}
	for _, l := range g.leases {
		if l.Granted.After(since) {
			grants[l.Client]++
		}
	}
	return grants
}
