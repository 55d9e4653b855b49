// Package election elects one leader among processes that share a set of
// redlock nodes.
//
// It promises, under the assumptions of package redlock, that:
//
//   - at most one term of an election is valid at a time;
//   - a term's context ends before the next term begins;
//   - each term has a higher number than all terms before it.
//
// A leader that is paused past its term can still write when it wakes. Show
// the term's fence to the store, which then refuses that write.
//
// Candidates start with [Election.Run], and everyone else with [Election.Observe].
package election

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redlock/redlock"
)

// An Election is a lock's name that candidates compete for. It keeps no state
// of its own, and is safe for concurrent use.
type Election struct {
	locker *redlock.Locker
	name   string
	opts   []redlock.LockOption
}

// An Option configures the terms that an Election wins.
type Option func(*Election)

// WithTTL sets how long a leader that dies goes unreplaced; see [redlock.WithTTL].
func WithTTL(d time.Duration) Option {
	return func(e *Election) { e.opts = append(e.opts, redlock.WithTTL(d)) }
}

// WithGrace sets how long a leader that is cut off has to stop before the next
// term can begin; see [redlock.WithGrace].
func WithGrace(d time.Duration) Option {
	return func(e *Election) { e.opts = append(e.opts, redlock.WithGrace(d)) }
}

// New returns the election of the given name. It contacts no node: a wrong
// name or option is reported by the first call that uses it.
func New(locker *redlock.Locker, name string, opts ...Option) *Election {
	e := &Election{locker: locker, name: name}
	for _, opt := range opts {
		opt(e)
	}
	return e
}

// A Term is one spell as the leader, won by [Election.Campaign].
type Term struct{ lease *redlock.Lease }

// Context returns a context that ends with the term; [context.Cause] says why.
// It carries the term's lease for [redlock.FromContext].
func (t *Term) Context() context.Context { return t.lease.Context() }

// Fence returns what to show a store. Its token is the number of the term.
func (t *Term) Fence() redlock.Fence { return t.lease.Fence() }

// Resign ends the term and lets the next candidate lead, so stop the term's
// work first. Its errors are those of [redlock.Lease.Release].
func (t *Term) Resign() error { return t.lease.Release() }

// Campaign waits its turn, also through a loss of quorum, and returns the term
// that it won. Observers see value, of up to 4 KiB, for as long as the term
// lasts. The context bounds the wait only: the term goes on until it is
// resigned or lost.
func (e *Election) Campaign(ctx context.Context, value string) (*Term, error) {
	for {
		lease, err := e.locker.Acquire(ctx, e.name, e.candidacy(value)...)
		if err != nil {
			return nil, err
		}
		if takeOffice(ctx, lease) {
			return &Term{lease}, nil
		}
		_ = lease.Release() // it is over already
	}
}

// Run campaigns again and again, and calls work once for each term that it
// wins, on the caller's goroutine. The context of work ends with the term or
// with ctx, and the token of its fence is the number of the term. Run keeps
// renewing until work has returned, and only then resigns or campaigns again.
//
// Work that returns nil passes the lead to the next candidate. An error from
// work ends Run, unless the work's context had ended by then. Otherwise Run
// returns only when ctx ends, the Locker is closed, or no campaign can succeed,
// as with [redlock.ErrInvalid]. It never returns nil.
func (e *Election) Run(ctx context.Context, value string, work func(ctx context.Context, term redlock.Fence) error) error {
	if work == nil {
		return fmt.Errorf("%w: Run needs a function to call in each term", redlock.ErrInvalid)
	}
	for {
		var won, failed bool
		err := e.locker.Do(ctx, e.name, func(ctx context.Context, lease *redlock.Lease) error {
			if won = true; !takeOffice(ctx, lease) || ctx.Err() != nil {
				return nil
			}
			err := work(ctx, lease.Fence())
			// ValidFor comes first: after a pause, it is what ends the context.
			failed = err != nil && lease.ValidFor() > 0 && ctx.Err() == nil
			return err
		}, e.candidacy(value)...)
		switch {
		case !won, failed:
			return err
		case ctx.Err() != nil && err != nil && !errors.Is(err, ctx.Err()):
			return errors.Join(ctx.Err(), err)
		case ctx.Err() != nil:
			return ctx.Err()
		}
	}
}

func (e *Election) candidacy(value string) []redlock.LockOption {
	return append([]redlock.LockOption{redlock.WithLabel(value)}, e.opts...)
}

// takeOffice reports whether the lease still stands after writing its token to
// every node, so that observers can read the term from any majority. If too few
// nodes answer, the next renewal does that instead.
func takeOffice(ctx context.Context, lease *redlock.Lease) bool {
	_ = lease.Extend(ctx)
	return lease.ValidFor() > 0
}
