package redlockgocron

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/election"
)

// ErrNotLeader means that an [Elector] has no term at present.
var ErrNotLeader = errors.New("redlock: this process is not the leader")

// An Elector is a gocron.Elector. It leads only while [Elector.Run] runs.
type Elector struct {
	election *election.Election
	minHold  time.Duration

	mu       sync.Mutex
	term     *term     // nil between terms
	lastTick time.Time // when IsLeader last agreed
}

type term struct {
	ctx  context.Context
	jobs sync.WaitGroup
}

// NewElector returns an Elector that campaigns in e. It resigns no sooner than
// minHold after its last tick, so that a successor whose clock is late does not
// run that tick again. Choose a minHold above the clocks' difference.
func NewElector(e *election.Election, minHold time.Duration) (*Elector, error) {
	if err := checkMinHold(minHold); err != nil {
		return nil, err
	}
	return &Elector{election: e, minHold: minHold}, nil
}

// Run campaigns with value as [election.Election.Run] does, and returns its
// error. It gives up a term only when the calls of [Elector.Do] in that term
// have returned. It knows of no other jobs, so shut the scheduler down before
// ending ctx.
func (e *Elector) Run(ctx context.Context, value string) error {
	return e.election.Run(ctx, value, func(ctx context.Context, _ redlock.Fence) error {
		t := &term{ctx: ctx}
		e.setTerm(t)
		<-ctx.Done()
		lastTick := e.setTerm(nil)
		t.jobs.Wait()

		lease, _ := redlock.FromContext(ctx)
		select {
		case <-time.After(e.minHold - time.Since(lastTick)):
		case <-lease.Context().Done(): // there is nothing left to hold
		}
		return nil
	})
}

func (e *Elector) setTerm(t *term) (lastTick time.Time) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.term = t
	return e.lastTick
}

// IsLeader implements gocron.Elector. It asks no node, and is right also just
// after the process was paused.
func (e *Elector) IsLeader(context.Context) error {
	t := e.enter()
	if t == nil {
		return ErrNotLeader
	}
	defer t.jobs.Done()
	return nil
}

// Do is called by a running job, and gives fn the lease of the present term, or
// returns [ErrNotLeader]. The context of fn ends with ctx or with the term. If
// the term was lost, the error matches [redlock.ErrLost] whatever fn returned.
func (e *Elector) Do(ctx context.Context, fn func(context.Context, *redlock.Lease) error) error {
	t := e.enter()
	if t == nil {
		return ErrNotLeader
	}
	defer t.jobs.Done()
	return runUnder(ctx, t.ctx, fn)
}

// enter adds a job to the present term, if there is one.
func (e *Elector) enter() *term {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.term == nil || e.term.ctx.Err() != nil {
		return nil
	}
	if lease, _ := redlock.FromContext(e.term.ctx); lease.ValidFor() == 0 {
		return nil
	}
	e.lastTick = time.Now()
	e.term.jobs.Add(1)
	return e.term
}
