package redlock

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redlock/redlock/internal/node"
)

const (
	// heartbeat is how often a waiter refreshes its ticket. It is also the slow
	// poll that covers a lost wake-up.
	heartbeat  = 250 * time.Millisecond
	ticketLife = time.Second
	// firstPause doubles up to half a heartbeat while no wake-up can be expected.
	firstPause = 2 * time.Millisecond
	// settleTime is how long, beyond the round trips, TryAcquire waits for
	// the other parties to a split vote to withdraw.
	settleTime = 250 * time.Millisecond
)

// contend makes attempts until one wins or the request gives up.
func (l *Locker) contend(ctx context.Context, req *request) (*Lease, error) {
	if err := ctx.Err(); err != nil {
		return nil, withContext(err, nil)
	}
	var first *miss
	// Readers and semaphores may have room whoever waits here; the nodes know.
	if req.once || req.limit() != 0 || !l.waiting.hasLine(req) {
		var lease *Lease
		if lease, first = l.attempt(ctx, req, l.firstClaim(req)); lease != nil {
			return lease, nil
		}
		if err := l.interrupted(ctx); err != nil {
			return nil, withContext(err, cutShort(err, first))
		}
		if first.kind == hopeless || req.once && first.kind != unclear {
			return nil, first.err
		}
	}
	if req.once {
		return l.settleSplit(ctx, req, first)
	}
	return l.waitInLine(ctx, req, first)
}

func (l *Locker) firstClaim(req *request) (c claim) {
	if req.slots > 0 {
		c.slot = l.randomBelow(req.slots) // so that callers seldom want the same one
	}
	return c
}

// settleSplit lets the queue decide between simultaneous tries: all but the
// first ticket find the name queued for.
func (l *Locker) settleSplit(ctx context.Context, req *request, first *miss) (*Lease, error) {
	began := l.clock.Now()
	var patience time.Duration
	for _, n := range l.nodes {
		patience = max(patience, n.Patience(began))
	}
	p := l.newPlace(req)
	defer p.leave()
	return p.persist(ctx, first, func(m *miss) bool {
		return m.kind != unclear || l.clock.Now().Sub(began) > settleTime+2*patience
	})
}

// A place is a contender's ticket in the nodes' queues.
type place struct {
	locker   *Locker
	req      *request
	listener *listener
	ticket   string
	users    int // under locker.waiting.mu; the last to go takes the ticket back
}

func (l *Locker) newPlace(req *request) *place {
	return &place{locker: l, req: req, listener: l.addListener(req), users: 1}
}

func (p *place) leave() {
	l := p.locker
	if l.waiting.dropUser(p) && p.ticket != "" {
		l.tell(node.Spec{Verb: node.Leave, Limit: p.req.limit(), Ticket: p.ticket}, p.req.keys, "")
	}
}

// persist goes on after the miss m, which may be nil, until it wins, its
// context ends, or giveUp says so of a miss.
func (p *place) persist(ctx context.Context, m *miss, giveUp func(*miss) bool) (*Lease, error) {
	l, c := p.locker, p.locker.firstClaim(p.req)
	for pause := firstPause; ; pause = min(2*pause, heartbeat/2) {
		if m != nil {
			// A waiter that is cut off must not block the nodes that it still reaches.
			c.refresh, c.slot = m.kind != noQuorum, m.slot
			if c.refresh && p.ticket == "" {
				p.takeTicket(m.lastTicket + 1)
			} else if err := l.sleep(ctx, p.pollAfter(m, pause), p.listener.woken); err != nil {
				return nil, withContext(err, m.err)
			}
		}
		c.ticket, c.gone = p.ticket, l.waiting.takeGone(p.listener)
		lease, next := l.attempt(ctx, p.req, c)
		if lease != nil {
			return lease, nil
		}
		if err := l.interrupted(ctx); err != nil {
			if m != nil {
				return nil, withContext(err, m.err)
			}
			return nil, withContext(err, cutShort(err, next))
		}
		if m = next; m.kind == hopeless || giveUp(m) {
			return nil, m.err
		}
	}
}

// takeTicket takes a number as in a bakery: one above the last that any node
// has seen. No clock enters, and the random listener breaks ties.
func (p *place) takeTicket(number int64) {
	role := node.Writer
	if p.req.shared {
		role = node.Reader
	}
	p.ticket = node.Ticket(role, number, p.listener.id, p.locker.id)
}

func (p *place) pollAfter(m *miss, pause time.Duration) time.Duration {
	if m.kind == held && m.signalled && p.locker.listening() {
		pause = heartbeat
	} else {
		pause = p.locker.jitter(pause)
	}
	if m.expiry > 0 {
		return min(pause, m.expiry+time.Millisecond)
	}
	return pause
}

// cutShort returns the refusal of an attempt that was interrupted. Silence
// until a deadline is an outage, but silence until a cancellation says nothing.
func cutShort(interruption error, m *miss) error {
	if m.kind == noQuorum && !errors.Is(interruption, context.DeadlineExceeded) {
		return nil
	}
	return m.err
}

// withContext joins what ended a wait, if anything, to the last refusal, if any.
func withContext(interruption, refusal error) error {
	switch {
	case interruption == nil:
		return refusal
	case errors.Is(interruption, ErrClosed):
		return ErrClosed
	case refusal == nil:
		return fmt.Errorf("redlock: gave up waiting: %w", interruption)
	}
	return fmt.Errorf("%w; gave up waiting: %w", refusal, interruption)
}
