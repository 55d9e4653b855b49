package redlock

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/redlock/redlock/internal/node"
)

// A claim is what an attempt brings from earlier ones.
type claim struct {
	ticket  string
	refresh bool   // the nodes are to keep the ticket
	gone    string // an owner that has released
	slot    int    // where a semaphore's search starts
}

// A miss is an attempt that did not win.
type miss struct {
	err  error
	kind missKind

	lastTicket int64         // the end of the queue
	expiry     time.Duration // when the first key in the way runs out; zero if unknown
	signalled  bool          // the rival will send a wake-up
	slot       int           // where a semaphore's next search should start
}

type missKind uint8

const (
	hopeless missKind = iota // waiting will not help
	noQuorum
	held    // the name really is held or queued for
	unclear // the vote was split, or a step after it failed
)

// attempt asks all nodes once, under a new owner, and cleans up unless it wins.
func (l *Locker) attempt(ctx context.Context, req *request, c claim) (*Lease, *miss) {
	if err := l.enrol(); err != nil {
		return nil, &miss{err: err}
	}
	h := l.newHold(req)
	spec := h.spec(node.Acquire, h.start)
	spec.Slot, spec.Ticket, spec.Gone = c.slot, c.ticket, c.gone
	if c.refresh {
		spec.Life = ticketLife
	}
	r := l.newRound(spec, req.keys, node.Head(h.value), h.start, judgeAcquire)
	r.tap, h.undo = h, &r.Op
	r.abandon = l.life.Done() // in time for Close to see the clean-up through
	if c.ticket == "" {
		r.Unhurried = l.pace.spareAt(h.start)
	}
	l.send(r)

	lease, m := l.conclude(ctx, h, c, l.await(ctx, r, h.voteTimeout(h.start)))
	if lease == nil {
		l.send(h.releaseRound(l.clock.Now(), 0, c.ticket))
	}
	return lease, m
}

// conclude turns the votes of an attempt into a lease.
func (l *Locker) conclude(ctx context.Context, h *hold, c claim, votes []node.Reply) (*Lease, *miss) {
	slot, grants := commonest(votes, grantedSlot)
	if grants < majority(len(votes)) {
		return nil, l.readRefusals(h.request, c, votes)
	}
	token, final := chooseToken(votes, slot)
	h.settle(token, slot)
	h.queued, h.spare = c.ticket != "", l.pace.noteGrant(votes, h.start)
	if !final {
		if acks, confirmed := l.confirmToken(ctx, h); !confirmed {
			return nil, &miss{err: l.refusal(errNoToken, h.name(), acks), kind: unclear, slot: slot}
		}
	}
	// These very votes may have shown that the nodes and this client disagree.
	if err := l.admission.fault(); err != nil {
		return nil, &miss{err: err}
	}
	lease, err := h.begin(ctx)
	switch {
	case errors.Is(err, ErrClosed):
		return nil, &miss{err: err}
	case err != nil:
		return nil, &miss{err: l.refusal(err, h.name(), votes), kind: unclear, slot: slot}
	}
	return lease, nil
}

func grantedSlot(r node.Reply) (int, bool) { return int(r.Slot), r.Outcome == node.OK }

func rivalOf(r node.Reply) (string, bool) {
	if r.Outcome != node.Held {
		return "", false
	}
	return r.Detail.Rival, r.Detail.Rival != ""
}

func queuedFor(r node.Reply) bool {
	rival, _ := rivalOf(r)
	return node.IsTicket(rival)
}

func judgeAcquire(votes []node.Reply) hearing {
	need := majority(len(votes))
	if _, grants := commonest(votes, grantedSlot); grants >= need {
		return enough
	}
	if _, refusals := commonest(votes, rivalOf); refusals >= need {
		return enough
	}
	// A frozen node must not keep a split vote, and the keys it took, waiting.
	c := takeCensus(votes)
	if tally(len(votes), c[node.OK]+c[node.Held]+c[node.Conflict], c[node.Failed]) != pending {
		return linger
	}
	return listen
}

// readRefusals says why an attempt has no majority.
func (l *Locker) readRefusals(req *request, c claim, votes []node.Reply) *miss {
	n, counts := len(votes), takeCensus(votes)
	m := &miss{kind: unclear, slot: nextSlot(votes, c.slot, req.slots)}
	denied := 0
	for _, r := range votes {
		if errors.Is(r.Err(), node.ErrDenied) {
			denied++
		}
		if r.Outcome != node.Held {
			continue
		}
		m.lastTicket = max(m.lastTicket, r.Detail.LastTicket)
		if left := r.Detail.Left; left > 0 && (m.expiry == 0 || left < m.expiry) {
			m.expiry = left
		}
	}
	rival, refusals := commonest(votes, rivalOf)
	m.signalled = rival == "" && counts[node.OK] == 0 || node.IsOwner(rival) || node.IsTicket(rival)

	reason := ErrHeld
	switch {
	case tally(n, 0, denied) == lost:
		reason, m.kind = ErrDenied, hopeless
	case tally(n, 0, counts[node.Conflict]) == lost, counts[node.Conflict] > 0 && counts[node.Held] == 0:
		reason, m.kind = ErrInvalid, hopeless
	case counts[node.OK]+counts[node.Held]+counts[node.Conflict] < majority(n):
		reason, m.kind = ErrNoQuorum, noQuorum
	case req.once && req.slots > 0 && slices.ContainsFunc(votes, queuedFor):
		// A caller on its way in counts twice, with its slot and its ticket, so there may be room.
	case refusals >= majority(n):
		m.kind = held
	case counts[node.OK] == 0 && (c.ticket == "" || !req.once):
		// Whoever got a share of a split vote goes on, with a ticket. A try
		// that has one must see the split through, or all might give up.
		m.kind = held
	}
	m.err = l.refusal(reason, req.name(), votes)
	if err := l.admission.fault(); err != nil {
		m.err, m.kind = err, hopeless
	}
	return m
}

// nextSlot returns where to search a semaphore after the nodes, searching from
// start, picked different slots. It skips no slot that is free on a majority.
func nextSlot(votes []node.Reply, start, slots int) int {
	var distances []int
	for _, r := range votes {
		if slot, ok := grantedSlot(r); ok && slots > 0 {
			distances = append(distances, (slot-start+slots)%slots)
		}
	}
	if len(distances) == 0 {
		return start
	}
	slices.Sort(distances)
	return (start + distances[min(majority(len(votes)), len(distances))-1]) % slots
}
