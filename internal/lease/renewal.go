package lease

import (
	"context"
	"errors"
	"time"

	"github.com/redlock/redlock/internal/errs"
	"github.com/redlock/redlock/internal/node"
	"github.com/redlock/redlock/internal/nodeset"
	"github.com/redlock/redlock/internal/timer"
	"github.com/redlock/redlock/internal/vote"
	"github.com/redlock/redlock/internal/wire"
)

// repairAfter is when a lease that some node refused renews for the first time,
// so that it soon stands on all nodes. Shorter holds never pay for it.
const repairAfter = 25 * time.Millisecond

var errUnpromised = errors.New("it is in quarantine, and had not promised this lease for long enough")

// RenewAfter leaves time for a renewal to fail and be tried again.
func RenewAfter(span time.Duration) time.Duration { return span / 3 }

// nextRenewal returns when to renew a lease whose latest round began at start.
// It is a little early, on a grid, so that many leases renew in one batch.
func (h *Hold) nextRenewal(start time.Time) time.Time {
	due := start.Add(RenewAfter(h.span()))
	grid := h.span() / 128
	return due.Add(-time.Duration(uint64(due.UnixNano()) % uint64(grid)))
}

// fixedEnd is when a fixed lease is over, however often it is confirmed.
func (h *Hold) fixedEnd() time.Time { return h.extended.Add(h.keeper.Validity(h.TTL)) }

// renews reports whether another round could move the deadline.
func (h *Hold) renews() bool { return !h.Fixed || h.deadline.Before(h.fixedEnd()) }

// schedule sets the hold's alarm for its next renewal or its end. Renewal
// never blocks, so one that hangs cannot hide that the lease is over.
func (h *Hold) schedule(now time.Time) {
	if h.patchy && h.acquire != nil {
		h.renewAt = timer.Earlier(h.renewAt, h.Start.Add(repairAfter))
	}
	next := h.stopAt()
	if h.renews() && !h.deferred {
		next = timer.Earlier(next, h.renewAt)
	}
	h.keeper.alarms.Set(&h.alarm, now, timer.Remaining(next, now))
}

// Ring renews or ends the hold, whichever is due.
func (h *Hold) Ring() {
	now := h.lock()
	defer h.mu.Unlock()
	if h.state == holding && h.renews() && !h.deferred && timer.Remaining(h.renewAt, now) <= 0 {
		if h.deferred = !h.keeper.backlog.enter(h); !h.deferred {
			h.renewInTurn(now)
		}
	}
	h.rest(now)
}

// takeTurn renews a hold that has waited in the backlog.
func (h *Hold) takeTurn() {
	now := h.lock()
	defer h.mu.Unlock()
	if h.deferred = false; h.state == holding {
		h.renewInTurn(now)
	} else {
		h.keeper.backlog.leave(h)
	}
	h.rest(now)
}

func (h *Hold) renewInTurn(now time.Time) {
	h.renewAt = now.Add(h.span() / 10) // in case this round stays undecided
	r := h.newRenewal(now, !h.Fixed)
	r.hasTurn = true
	r.send()
}

// rest sets the hold's next alarm, or reports that it is lost.
func (h *Hold) rest(now time.Time) {
	if h.state == holding {
		h.schedule(now)
	} else if h.unheard != nil {
		go h.report(true, h.unheard) // a slow hook must not delay the end of other leases
		h.unheard = nil
	}
}

// A renewal is one round that moves a hold's deadline. Its fields are under
// hold.mu. Requests are handed to the nodes under that mutex too, so that none
// can follow the release.
type renewal struct {
	node.Request
	hold     *Hold
	extends  bool      // the TTL begins anew; otherwise a fixed lease is only confirmed
	deadline time.Time // the hold's, if the round is won

	replies  []wire.Reply // a node that failed stays Pending, since it has not refused
	heard    int
	verdict  vote.Verdict
	hasTurn  bool // it takes up room in the backlog
	planted  node.Mask
	observer func(int, wire.Reply) // may be nil
}

func (h *Hold) newRenewal(now time.Time, extends bool) *renewal {
	h.acquire = nil
	r := &renewal{hold: h, extends: extends, replies: make([]wire.Reply, len(h.promises))}
	r.Start, r.Deadline, r.Sink = now, timer.Earlier(h.stopAt(), now.Add(node.Bound)), r
	r.deadline = now.Add(h.keeper.Validity(h.span()))
	if !extends {
		r.deadline = timer.Earlier(r.deadline, h.fixedEnd())
	}
	r.Op = r.op(wire.Renew)
	return r
}

func (r *renewal) send() { r.hold.keeper.Nodes.FanOut(&r.Request, 0, r.count) }

func (r *renewal) op(verb wire.Verb) wire.Op {
	h := r.hold
	spec := h.Spec(verb)
	if h.state == holding { // until then, a resume can still be taken back
		spec.Gone = h.Resumes
	}
	if spec.TTL = h.TTL; !r.extends {
		spec.TTL -= r.Start.Sub(h.extended)
	}
	if spec.TTL = max(spec.TTL, h.minHoldLeft(r.Start)); h.Long() {
		spec.Life = time.Millisecond
	}
	return h.Op(spec)
}

// Hear implements node.Sink.
func (r *renewal) Hear(i int, reply wire.Reply) {
	r.hold.lock()
	defer r.hold.unlock()
	r.count(i, reply)
}

func (r *renewal) count(i int, reply wire.Reply) {
	h := r.hold
	// A node in quarantine may have promised a rival and forgotten it, unless its
	// promise to this holder still runs.
	if reply.Outcome == wire.Carried && !h.promised(i, reply.Detail.RivalServerUntil) {
		reply = wire.Failure(errUnpromised)
	}
	if reply.Outcome == wire.Revoked {
		h.end(errs.ErrRevoked)
	}
	if h.state != ended && reply.Outcome != wire.Failed {
		if r.replies[i] = reply; vote.Done(reply) {
			h.promise(i, r.deadline)
		}
		r.decide()
		r.plant()
	}
	if r.heard++; r.hasTurn && (r.verdict != vote.Pending || r.heard == len(r.replies) || h.state == ended) {
		r.hasTurn = false
		h.keeper.backlog.leave(h)
	}
	if r.observer != nil {
		r.observer(i, reply)
	}
}

func (r *renewal) decide() {
	h := r.hold
	if r.verdict != vote.Pending {
		return
	}
	if r.verdict = vote.On(r.replies, vote.Done); r.verdict == vote.Won && r.extends {
		h.extended = timer.Later(h.extended, r.Start)
	}
	switch {
	case h.state != holding || !r.deadline.After(h.deadline): // a later round has won meanwhile
	case r.verdict == vote.Won:
		h.deadline, h.renewAt = r.deadline, h.nextRenewal(r.Start)
		h.schedule(h.keeper.Nodes.Clock.Now())
	case r.verdict == vote.Lost:
		h.end(errVanished)
	}
}

// plant puts the entry on the voting nodes that lack it, once the round is won.
func (r *renewal) plant() {
	h := r.hold
	for i, reply := range r.replies {
		if r.verdict != vote.Won || reply.Outcome != wire.Absent || r.planted.Has(i) {
			continue
		}
		r.planted = r.planted.With(i)
		request := h.keeper.Nodes.NewRequest(r.op(wire.Plant), node.SinkFunc(func(_ int, reply wire.Reply) {
			h.mu.Lock()
			defer h.mu.Unlock()
			if reply.Outcome == wire.OK {
				h.promise(i, r.deadline)
			}
		}))
		_ = h.keeper.Nodes.Nodes[i].Submit(request) // the next renewal tries again
	}
}

// promised reports whether node i's promise still runs, and also covers the
// time in which a server that it has replaced may vote.
func (h *Hold) promised(i int, rivalServerUntil time.Time) bool {
	p := h.promises[i]
	until := h.Start.Add(p.until)
	return p.slot == h.slot && timer.Remaining(until, h.keeper.Nodes.Clock.Now()) > 0 && timer.Remaining(until, rivalServerUntil) > 0
}

func (h *Hold) promise(i int, deadline time.Time) {
	if p, until := &h.promises[i], deadline.Sub(h.Start); p.slot != h.slot || p.until < until {
		*p = promise{until, h.slot}
	}
}

// extend starts the TTL anew and waits for the nodes. It needs h.mu, which it
// lets go meanwhile.
func (h *Hold) extend(ctx context.Context, now time.Time) (replies []wire.Reply, won bool) {
	nodes := h.keeper.Nodes
	listener, timeout := nodes.NewRound(wire.Op{}, now, nodeset.UntilMajority), h.VoteTimeout(now)
	listener.Abandon = nodes.Life.Done()
	r := h.newRenewal(now, true)
	r.observer = listener.Hear
	r.send()
	h.unlock()
	replies = nodes.Await(ctx, listener, timeout)
	h.mu.Lock()
	return replies, r.verdict == vote.Won
}

// Lengthen writes all of a long TTL or minimum hold, once the attempt has won.
func (h *Hold) Lengthen(ctx context.Context) (replies []wire.Reply, won bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.extend(ctx, h.keeper.Nodes.Clock.Now())
}
