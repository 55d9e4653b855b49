package redlock

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/redlock/redlock/internal/node"
)

// A hold is one owner's standing with the nodes: first an attempt and, if that
// wins, the grant behind one Lease and those that re-enter it.
type hold struct {
	*request
	locker *Locker
	start  time.Time // read before the acquire was sent
	index  int       // in locker.holds, under locker.mu

	// These do not change once the hold has begun.
	value  string
	token  Token
	slot   int
	spare  node.Set // the nodes beyond the majority that granted
	queued bool     // it had to wait

	mu       sync.Mutex
	begun    bool
	ended    error     // why; a hold that has ended stays so
	deadline time.Time // no rival is granted before this
	renewAt  time.Time
	promises []promise    // by node
	patchy   bool         // a node is known to lack the key
	undo     *node.Op     // the acquire, while nothing else has written the key
	alarm    alarm        // for its next renewal or its end
	eviction *clock.Timer // releases it after its maximum hold
	leases   []*Lease     // those not yet released
	news     error        // a loss that the hooks have not heard of

	first      Lease
	firstSlice [1]*Lease
}

// A promise is a node's word that it grants no rival until a time. It binds the
// node even if it forgets, because its quarantine lasts longer.
type promise struct {
	until time.Duration // after the hold's start
	slot  int
}

func (l *Locker) newHold(req *request) *hold {
	h := &hold{request: req, locker: l, start: l.clock.Now(), promises: make([]promise, len(l.nodes))}
	h.value = node.NewValue(l.randomOwner(), h.start, req.label)
	h.deadline, h.alarm.owner = h.start.Add(validity(req.ttl)), h
	return h
}

// spec describes an operation that writes the key at the given time.
func (h *hold) spec(verb node.Verb, now time.Time) node.Spec {
	return node.Spec{Verb: verb, TTL: max(h.ttl, h.minHoldLeft(now)), Limit: h.limit(), Slot: h.slot}
}

func (h *hold) minHoldLeft(now time.Time) time.Duration {
	if left := h.minHold - now.Sub(h.start); h.minHold > 0 && left > 0 {
		return outlasting(left)
	}
	return 0
}

// voteTimeout is how long votes on the attempt are still of use.
func (h *hold) voteTimeout(now time.Time) time.Duration {
	return max(1, min(voteTimeout, h.deadline.Sub(now)-h.grace))
}

// Hear takes each node's reply to the acquire, however late.
func (h *hold) Hear(i int, r node.Reply) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if r.Outcome == node.OK && h.promises[i].until == 0 {
		h.promises[i] = promise{validity(h.ttl), int(r.Slot)}
	}
	if r.Outcome == node.Held || r.Outcome == node.OK && h.begun && int(r.Slot) != h.slot {
		h.patchy = true
		if h.begun && h.ended == nil {
			h.schedule(h.locker.clock.Now())
		}
	}
}

// settle records what the nodes granted.
func (h *hold) settle(token Token, slot int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.token, h.slot, h.value = token, slot, node.WithToken(h.value, int64(token))
	for _, p := range h.promises {
		h.patchy = h.patchy || p.until > 0 && p.slot != slot
	}
}

// begin makes the first lease of a hold that has won, if there is time left.
func (h *hold) begin(ctx context.Context) (*Lease, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	now := h.locker.clock.Now()
	if remaining(h.stopAt(), now) <= 0 {
		return nil, errTooSlow
	}
	if !h.locker.remember(h) {
		return nil, ErrClosed
	}
	h.begun, h.renewAt = true, nextRenewal(h.start, h.ttl)
	h.first = Lease{hold: h, keys: h.keys, parent: ctx}
	h.leases = append(h.firstSlice[:0], &h.first)
	h.schedule(now)
	return &h.first, nil
}

// validUntil is when a rival can be granted, at the earliest.
func (h *hold) validUntil() time.Time {
	if h.maxHold > 0 && h.maxHold < h.deadline.Sub(h.start)-h.grace {
		return h.start.Add(h.maxHold + h.grace)
	}
	return h.deadline
}

// stopAt is when the lease counts as lost, unless it is renewed before.
func (h *hold) stopAt() time.Time { return h.validUntil().Add(-h.grace) }

// lock locks h and returns the time, having ended the hold if that is up: no
// timer need have fired for a process that was paused to learn of it.
func (h *hold) lock() (now time.Time) {
	h.mu.Lock()
	now = h.locker.clock.Now()
	if h.ended != nil && !errors.Is(h.ended, ErrClosed) || remaining(h.stopAt(), now) > 0 {
		return now
	}
	switch {
	case h.ended != nil:
		h.ended = errRanOut // it was closed, and now its work is unprotected too
	case h.validUntil().Before(h.deadline):
		h.end(ErrMaxHold)
		// The keys could outlast the grace period by a whole TTL.
		h.eviction = h.locker.clock.AfterFunc(max(1, h.validUntil().Sub(now)), h.evict)
	case h.fixed:
		h.end(errRanOut)
	default:
		h.end(errExpired)
	}
	return now
}

// unlock unlocks h, and then tells the hooks if it has just been lost.
func (h *hold) unlock() {
	news := h.news
	h.news = nil
	h.mu.Unlock()
	if news != nil {
		h.report(EventLost, news)
	}
}

func (h *hold) report(kind EventKind, err error) {
	if l := h.locker; l.cfg.hooks != nil {
		l.emit(h.first.parent, Event{Kind: kind, Name: h.name(), Token: h.token, Duration: l.clock.Now().Sub(h.start), Err: err})
	}
}

// end stops renewal and ends the leases' contexts. The keys stay.
func (h *hold) end(cause error) {
	if h.ended != nil {
		return
	}
	h.ended = cause
	h.locker.renewals.clear(&h.alarm)
	h.locker.forget(h)
	for _, lease := range h.leases {
		lease.end(cause)
	}
	if errors.Is(cause, ErrLost) {
		h.news = cause
	}
}

func (h *hold) close() {
	h.lock()
	defer h.unlock()
	h.end(ErrClosed)
}

func (h *hold) evict() {
	now := h.lock()
	defer h.unlock()
	h.locker.send(h.releaseRound(now, 0, ""))
}

// releaseRound makes the round that takes the owner off every node, or leaves
// it there for keep. The holder of ticket is not woken by it.
func (h *hold) releaseRound(now time.Time, keep time.Duration, ticket string) *round {
	r := h.locker.newRound(node.Spec{Verb: node.Release, TTL: keep, Limit: h.limit(), Ticket: ticket}, h.keys, h.value, now, untilMajority)
	// It is sent again, if need be, for as long as a key can be left.
	r.Undoes, r.Aborts, r.Deadline = h.undo, !h.begun, now.Add(max(h.ttl, h.minHold)+2*node.IOTimeout)
	// The nodes that the grant did not wait for need not hear at once: after a
	// short hold the next call will take this along, and on a contended name
	// the next waiter will.
	if held := now.Sub(h.start); h.begun && h.limit() == 0 && (quick(held) || h.queued && held > 0) {
		r.Unhurried = h.spare
	}
	return r
}
