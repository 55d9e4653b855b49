package wait

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/redlock/redlock/internal/errs"
	"github.com/redlock/redlock/internal/node"
	"github.com/redlock/redlock/internal/wire"
)

const (
	// firstPause doubles up to half a poll interval while no wake-up can be expected.
	firstPause = 2 * time.Millisecond
	// settleTime is how long a try waits for the losers of a split vote to withdraw.
	settleTime = 250 * time.Millisecond
	// A set that one holder has blocked for yieldAfter lets others have its free
	// names for yieldFor. That holder may be waiting for one of them.
	yieldAfter = 2 * time.Second
	yieldFor   = 500 * time.Millisecond
	// Only a waiter among very many polls as seldom as crowdInterval. Such polls
	// leave together on each crowdTick, since a batch is far cheaper for a node.
	crowdInterval = 3 * time.Second
	crowdTick     = 50 * time.Millisecond
	// A ticket in every queue of a large set costs the nodes several times what a
	// grant does. So such a set first polls without one, for a time for each name.
	largeSet        = 9
	pollingEachName = 8 * time.Millisecond
)

// A Caller is one call for a lock.
type Caller struct {
	Keys    []wire.Key
	Limit   int    // as in wire.Spec
	Arrival uint64 // from Room.Arrive
	// Attempt asks the nodes once.
	Attempt func(context.Context, Claim) Result
}

// pollingTime is how long a large set polls. The more names, the more each poll costs.
func (c *Caller) pollingTime() time.Duration { return time.Duration(len(c.Keys)) * pollingEachName }

// A Claim is what an attempt brings from earlier ones.
type Claim struct {
	Ticket  string
	Life    time.Duration // of the ticket; zero if the nodes are not to keep it
	Refresh bool          // a refusal starts that life anew
	Yields  bool          // see wire.Spec
	Gone    string        // an owner that has released
	Slot    int           // where a semaphore's search starts
}

// FirstClaim returns the claim of a caller's first attempt.
func (r *Room) FirstClaim(limit int) (c Claim) {
	if limit > 0 {
		c.Slot = r.random.Below(limit) // so that callers seldom want the same one
	}
	return c
}

// SettleSplit lets the queue decide between simultaneous tries: all but the
// first ticket find the name queued for.
func (r *Room) SettleSplit(ctx context.Context, c *Caller, first *Result) error {
	began, patience := r.nodes.Clock.Now(), time.Duration(0)
	for _, n := range r.nodes.Nodes {
		patience = max(patience, n.Patience(began))
	}
	p := r.newPlace(c, &line{})
	defer p.leave()
	return p.persist(ctx, first, func(m *Result) bool {
		limit := settleTime + 2*patience
		if m.HasRoom { // only the slot is in question
			limit += node.Bound
		}
		return m.Kind != Unclear || r.nodes.Clock.Now().Sub(began) > limit
	})
}

// A place is a caller's ticket in the nodes' queues.
type place struct {
	*Caller
	room     *Room
	line     *line
	listener *listener
	listens  bool // it is worth a subscription
	ticket   string
	granted  node.Mask // the nodes whose grant took the ticket out

	since        time.Time
	pollsUntil   time.Time // without a ticket
	searched     int       // how many of a semaphore's slots it has passed without a pause
	refreshAt    time.Time // of a set's ticket
	blocker      string    // of a set
	blockedSince time.Time
	lastRival    string
	rivalEnds    time.Time
}

func (r *Room) newPlace(c *Caller, ln *line) *place {
	return &place{Caller: c, room: r, line: ln, since: r.nodes.Clock.Now(), listener: r.addListener(c.Keys)}
}

func (p *place) leave() {
	p.room.removeListener(p.listener)
	if p.ticket != "" {
		nodes := p.room.nodes
		r := nodes.NewRequest(wire.Spec{Verb: wire.Leave, Limit: p.Limit, Ticket: p.ticket}.Op(p.Keys, ""), nil)
		// While the lock is held, a ticket is in nobody's way. But on a fake clock
		// that has not moved, an unhurried request would never leave.
		if p.granted != 0 && p.Limit == 0 && r.Start.After(p.since) {
			r.Unhurried = nodes.Everyone()
		}
		nodes.FanOut(r, p.granted, nil)
	}
}

// persist goes on after a miss, which may be nil, until it wins, its context
// ends, or giveUp says so of a miss.
func (p *place) persist(ctx context.Context, miss *Result, giveUp func(*Result) bool) error {
	nodes, claim, interval := p.room.nodes, p.room.FirstClaim(p.Limit), Poll
	var answered wire.WakeUp
	for backoff := max(firstPause, p.pollingTime()/16); ; {
		if miss != nil {
			if p.listens {
				p.room.listen()
			}
			switch {
			case miss.Kind != NoQuorum && p.ticket == "" && !nodes.Clock.Now().Before(p.pollsUntil):
				p.takeTicket(miss.lastTicket)
			case miss.HasRoom && p.searched < p.Limit: // a slot further on may suit a majority
				p.searched += max(1, (miss.Slot-claim.Slot+p.Limit)%p.Limit)
			default:
				if err := nodes.Sleep(ctx, p.pause(miss, interval, backoff), p.listener.woken); err != nil {
					return errs.GaveUp(err, miss.Err)
				}
				backoff = min(2*backoff, max(interval/2, p.pollingTime()/3))
			}
			claim, interval = p.claimAfter(miss)
		}
		wakeUp := p.room.answer(p.listener)
		if claim.Gone = wakeUp.Gone; wakeUp != answered && wakeUp.Slot < p.Limit {
			claim.Slot, answered = wakeUp.Slot, wakeUp
		}

		next := p.Attempt(ctx, claim)
		if next.Kind == Won {
			p.granted = next.Granted
			return nil
		}
		if err := nodes.Interrupted(ctx); err != nil {
			return errs.GaveUp(err, cmp.Or(p.note(nil), next.CutShort(err)))
		}
		miss = &next
		if _ = p.note(miss.Err); miss.Kind == Hopeless || giveUp(miss) {
			return miss.Err
		}
	}
}

// note records the line's latest refusal, unless that is nil, and returns it.
func (p *place) note(refusal error) error {
	p.room.mu.Lock()
	defer p.room.mu.Unlock()
	if refusal != nil {
		p.line.refusal = refusal
	}
	return p.line.refusal
}

// takeTicket takes a number as in a bakery: one above the last that any node
// has seen. No clock enters, and the random listener breaks ties.
func (p *place) takeTicket(last int64) {
	role := wire.Writer
	if p.Limit == wire.Shared {
		role = wire.Reader
	} else if p.Limit > 0 {
		role = wire.SlotWaiter
	}
	p.room.mu.Lock()
	defer p.room.mu.Unlock()
	if p.line.leaders > 1 {
		last = max(last, p.line.lastTicket) // the nodes may not have that one yet
	}
	p.line.lastTicket = last + 1
	p.ticket = wire.Ticket(role, last+1, p.listener.id, p.room.nodes.Client)
}

// claimAfter returns the next attempt's claim, and how long that attempt's ticket can wait.
func (p *place) claimAfter(miss *Result) (Claim, time.Duration) {
	claim := Claim{Ticket: p.ticket, Slot: miss.Slot}
	// A waiter that is cut off must not block the nodes that it still reaches.
	if miss.Kind == NoQuorum || p.ticket == "" {
		p.refreshAt = time.Time{}
		interval, _ := p.room.pollInterval(0, 0)
		return claim, interval
	}
	var interval time.Duration
	now := p.room.nodes.Clock.Now()
	interval, claim.Life = p.room.pollInterval(miss.rank, now.Sub(p.since))
	if claim.Refresh = true; len(p.Keys) == 1 {
		return claim, interval
	}

	if miss.rival != p.blocker {
		p.blocker, p.blockedSince = miss.rival, now
	}
	// Writing a ticket for each name is most of what a set's attempt costs.
	claim.Yields = !wire.IsTicket(p.blocker) && now.Sub(p.blockedSince)%(yieldAfter+yieldFor) >= yieldAfter
	if claim.Refresh = claim.Yields || !now.Before(p.refreshAt); claim.Yields {
		p.refreshAt = time.Time{}
	} else if claim.Refresh {
		p.refreshAt = now.Add(claim.Life / 3)
	}
	return claim, min(interval, yieldFor*4/5)
}

func (p *place) pause(miss *Result, interval, backoff time.Duration) time.Duration {
	pause := interval
	switch {
	case p.ticket == "" || miss.Kind != Held || !miss.signalled || !p.room.listening():
		pause = p.room.random.Jitter(backoff)
	case wire.IsTicket(miss.rival) && miss.rank <= 1:
		pause = Poll // the name is free, so the waiter ahead may be dead
	case interval > Poll:
		pause = p.room.random.Jitter(interval)
	}
	if interval < crowdInterval {
		return miss.untilExpiry(pause)
	}
	return p.crowdPause(miss, pause)
}

// untilExpiry shortens a pause, since no wake-up follows an expiry.
func (m *Result) untilExpiry(pause time.Duration) time.Duration {
	if m.expiry > 0 {
		return min(pause, m.expiry+time.Millisecond)
	}
	return pause
}

// crowdPause is the pause of a waiter among very many. It does not look in at
// every expiry of a holder that it has seen renewing.
func (p *place) crowdPause(miss *Result, pause time.Duration) time.Duration {
	now := p.room.nodes.Clock.Now()
	ends := now.Add(miss.expiry)
	renewed := miss.rival != "" && miss.rival == p.lastRival && ends.Sub(p.rivalEnds) > Poll
	p.lastRival, p.rivalEnds = miss.rival, ends
	switch {
	case renewed:
	case miss.expiry > crowdInterval:
		pause = min(pause, p.room.random.Jitter(miss.expiry)) // leases that began together would bring all polls at once
	default:
		pause = miss.untilExpiry(pause)
	}
	if due := now.Add(pause); pause > Poll {
		pause += due.Truncate(crowdTick).Add(crowdTick).Sub(due)
	}
	return pause
}

// CutShort returns the refusal of an attempt that was interrupted. Silence until
// a deadline is an outage, but silence until a cancellation says nothing.
func (m *Result) CutShort(interruption error) error {
	if m.Kind == NoQuorum && !errors.Is(interruption, context.DeadlineExceeded) {
		return nil
	}
	return m.Err
}
