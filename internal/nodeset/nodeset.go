// Package nodeset is the nodes of one quorum, and the one fan-out through which
// every kind of round reaches them.
package nodeset

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/benbjohnson/clock"
	"golang.org/x/sync/errgroup"

	"github.com/redlock/redlock/internal/errs"
	"github.com/redlock/redlock/internal/node"
	"github.com/redlock/redlock/internal/timer"
	"github.com/redlock/redlock/internal/transport"
	"github.com/redlock/redlock/internal/wire"
)

// A Set is the nodes of one quorum, as one client sees them.
type Set struct {
	Nodes  []*node.Node
	Clock  clock.Clock
	Client string
	Life   context.Context // ends when the Locker begins to close
	// Refuse makes the error for a round that the nodes did not carry.
	Refuse func(reason error, name string, replies []wire.Reply) error

	timeouts *timer.Alarms
	pace     pace
	// order makes all nodes see this client's requests in one order, which
	// keeps their counters and their choices alike.
	order sync.Mutex

	mu     sync.Mutex
	closed bool
	// group runs the nodes' senders side by side. It has no context, because
	// one node's failure must not cancel the others.
	group errgroup.Group
}

// New returns the set of some voters, which it closes at Stop.
func New(life context.Context, voters []transport.Voter, cfg node.Config) *Set {
	s := &Set{Clock: cfg.Clock, Client: cfg.Client, Life: life, timeouts: timer.NewAlarms(cfg.Clock)}
	cfg.Go, cfg.Alone = s.Go, len(voters) == 1
	for i, voter := range voters {
		s.Nodes = append(s.Nodes, node.New(&cfg, i, voter))
	}
	return s
}

// Go runs f on the set's errgroup, unless the set has stopped.
func (s *Set) Go(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.closed {
		s.group.Go(func() error {
			f()
			return nil
		})
	}
}

var errSkipped = errors.New("it was not asked")

// FanOut hands r to all nodes but those to skip, and returns at once. Each node's
// sender takes it along in its next batch. For each node that will not send it,
// refused is called, unless that is nil.
func (s *Set) FanOut(r *node.Request, skip node.Mask, refused func(int, wire.Reply)) {
	s.fanOut(r, skip, refused, nil)
}

// fanOut also sends r's batch to the carried node itself, if that is idle.
func (s *Set) fanOut(r *node.Request, skip node.Mask, refused func(int, wire.Reply), carried *node.Node) {
	var refusals [transport.MaxVoters]error
	carries := false
	s.order.Lock()
	for i, n := range s.Nodes {
		switch {
		case skip.Has(i):
			refusals[i] = errSkipped
		case n == carried:
			carries, refusals[i] = n.Offer(r)
		default:
			refusals[i] = n.Submit(r)
		}
	}
	s.order.Unlock()
	for i, err := range refusals[:len(s.Nodes)] {
		switch {
		case err == nil || refused == nil:
		case errors.Is(err, node.ErrNeedless):
			refused(i, wire.Reply{Outcome: wire.OK})
		default:
			refused(i, wire.Failure(err))
		}
	}
	if carries {
		carried.Carry()
	}
}

// Hurry sends all requests that are waiting for company.
func (s *Set) Hurry() {
	for _, n := range s.Nodes {
		n.Hurry()
	}
}

// Everyone returns the mask of all nodes.
func (s *Set) Everyone() node.Mask { return node.Mask(uint64(1)<<len(s.Nodes) - 1) }

// NewRequest returns a request that starts now.
func (s *Set) NewRequest(op wire.Op, sink node.Sink) *node.Request {
	now := s.Clock.Now()
	return &node.Request{Op: op, Start: now, Deadline: now.Add(node.Bound), Sink: sink}
}

// Ask runs a whole round.
func (s *Set) Ask(ctx context.Context, op wire.Op, judge Judge) []wire.Reply {
	r := s.NewRound(op, s.Clock.Now(), judge)
	s.Send(r)
	return s.Await(ctx, r, node.Bound)
}

// AskNode runs operations on one node, and returns their replies. See
// node.Request for namedSince, which may be zero.
func (s *Set) AskNode(ctx context.Context, i int, namedSince time.Time, ops ...wire.Op) ([]wire.Reply, error) {
	type answer struct {
		index int
		reply wire.Reply
	}
	answers := make(chan answer, len(ops))
	for index, op := range ops {
		r := s.NewRequest(op, node.SinkFunc(func(_ int, reply wire.Reply) { answers <- answer{index, reply} }))
		r.NamedSince = namedSince
		if err := s.Nodes[i].Submit(r); err != nil {
			return nil, err
		}
	}
	replies := make([]wire.Reply, len(ops))
	for range ops {
		select {
		case a := <-answers:
			if a.reply.Outcome == wire.Failed {
				return nil, a.reply.Err()
			}
			replies[a.index] = a.reply
		case <-ctx.Done():
			return nil, wire.ErrSilent
		}
	}
	return replies, nil
}

// Sleep returns after d, or sooner if woken is poked. It fails if ctx ends or
// the Locker is closed. A d of zero sets no limit, and woken may be nil.
func (s *Set) Sleep(ctx context.Context, d time.Duration, woken chan struct{}) error {
	if woken == nil {
		woken = make(chan struct{}, 1)
	}
	if d > 0 {
		defer s.Clock.AfterFunc(d, func() { timer.Poke(woken) }).Stop()
	}
	select {
	case <-woken:
	case <-ctx.Done():
	case <-s.Life.Done():
	}
	return s.Interrupted(ctx)
}

// Interrupted returns why a call under ctx must end, if it must.
func (s *Set) Interrupted(ctx context.Context) error { return errs.Interruption(ctx, s.Life) }

// Drain refuses all further work but releases, and returns a function that
// waits for those.
func (s *Set) Drain() (wait func(context.Context)) {
	var drains []<-chan struct{}
	for _, n := range s.Nodes {
		drains = append(drains, n.Drain())
	}
	return func(ctx context.Context) {
		for _, drained := range drains {
			timer.WaitFor(ctx, drained)
		}
	}
}

// Stop closes the nodes, and waits for the set's goroutines until ctx ends.
func (s *Set) Stop(ctx context.Context) error {
	var failures []error
	for _, n := range s.Nodes {
		failures = append(failures, n.Stop())
	}
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()

	joined := make(chan struct{})
	go func() {
		_ = s.group.Wait() // its goroutines return no errors
		close(joined)
	}()
	timer.WaitFor(ctx, joined)
	s.timeouts.Tidy()
	return errors.Join(failures...)
}
