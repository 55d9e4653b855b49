package lease

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/redlock/redlock/internal/errs"
	"github.com/redlock/redlock/internal/node"
	"github.com/redlock/redlock/internal/nodeset"
	"github.com/redlock/redlock/internal/timer"
	"github.com/redlock/redlock/internal/wire"
)

var (
	errExpired  = fmt.Errorf("%w: no majority renewed it in time", errs.ErrLost)
	errRanOut   = fmt.Errorf("%w: its TTL ran out", errs.ErrLost)
	errVanished = fmt.Errorf("%w: the nodes no longer hold it", errs.ErrLost)
	errTooSlow  = fmt.Errorf("%w: the votes took longer than the TTL allows; raise the TTL", errs.ErrNoQuorum)
)

// A state is where a Hold is in its life. It only ever moves down this list.
type state uint8

const (
	asking state = iota // an attempt; it may be aborted
	holding
	ended // aborted, lost, released, detached or closed
)

// A Hold is one owner's standing with the nodes: first an attempt and, if that
// wins, the grant behind one lease and those that re-enter it.
type Hold struct {
	*Terms
	Start time.Time // read before the acquire was sent

	keeper *Keeper
	index  int // in keeper.holds, under keeper.mu

	// These do not change once it is holding.
	grant  wire.Grant
	token  int64
	slot   int
	spare  node.Mask // the nodes that the grant did not wait for
	wonAt  time.Time
	queued bool // it had to wait

	mu       sync.Mutex
	state    state
	cause    error     // why it ended
	deadline time.Time // no rival is granted before this
	extended time.Time // when its TTL last began, which for a fixed lease fixes the end
	renewAt  time.Time
	deferred bool          // its renewal waits in the backlog
	promises []promise     // by node
	patchy   bool          // a node is known to lack the entry
	acquire  *node.Request // while nothing else has written the entry
	alarm    timer.Alarm   // for its next renewal or its end
	eviction *clock.Timer  // releases it after its maximum hold
	handles  []*Handle     // those not yet released
	unheard  error         // a loss that has not been reported

	first      *Handle
	firstSlice [1]*Handle
}

// A promise is a node's word that it grants no rival until a time. It binds the
// node even if it forgets, because its quarantine lasts longer.
type promise struct {
	until time.Duration // after the hold's start
	slot  int
}

// NewHold reads the clock, and starts an attempt under a new owner.
func (k *Keeper) NewHold(terms *Terms) *Hold {
	h := &Hold{Terms: terms, keeper: k, Start: k.Nodes.Clock.Now(), promises: make([]promise, len(k.Nodes.Nodes))}
	h.grant = wire.NewGrant(k.Random.Owner(), h.Start, terms.Label)
	h.deadline, h.extended, h.alarm.Owner = h.Start.Add(k.Validity(h.span())), h.Start, h
	return h
}

// span is as much of the TTL as the holder counts on from one round. A node that
// forgets the entry stays out for only MaxTTL.
func (h *Hold) span() time.Duration { return min(h.TTL, h.keeper.MaxTTL) }

// Long reports whether the entry is to last beyond MaxTTL.
func (h *Hold) Long() bool { return max(h.TTL, h.MinHold) > h.keeper.MaxTTL }

// Spec describes the attempt's first or second round. These write no long
// entry, so that an attempt which fails leaves none behind.
func (h *Hold) Spec(verb wire.Verb) wire.Spec {
	spec := wire.Spec{Verb: verb, TTL: max(h.TTL, h.minHoldLeft(h.Start)), Limit: h.Limit, Slot: h.slot}
	if h.Long() {
		spec.TTL = h.keeper.MaxTTL
	}
	return spec
}

// Op returns the operation that applies spec to the hold.
func (h *Hold) Op(spec wire.Spec) wire.Op { return spec.Op(h.Keys, h.grant.Value(spec.Verb)) }

func (h *Hold) minHoldLeft(now time.Time) time.Duration {
	if left := h.MinHold - now.Sub(h.Start); h.MinHold > 0 && left > 0 {
		return h.keeper.Outlasting(left)
	}
	return 0
}

// VoteTimeout is how long the votes of a round that starts now are of use. Until
// the hold has begun, it needs no lock.
func (h *Hold) VoteTimeout(now time.Time) time.Duration {
	return max(1, min(node.Bound, h.deadline.Sub(now)-h.Grace))
}

// Follow makes the hold remember its acquire, and returns the sink for all replies to it.
func (h *Hold) Follow(acquire *node.Request) node.Sink {
	h.acquire = acquire
	return h
}

// Hear takes each node's reply to the acquire, also after the round has ended.
func (h *Hold) Hear(i int, r wire.Reply) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if r.Outcome == wire.OK && h.promises[i].until == 0 {
		h.promises[i] = promise{h.keeper.Validity(h.span()), int(r.Slot)}
	}
	if r.Outcome == wire.Held || r.Outcome == wire.OK && h.state != asking && int(r.Slot) != h.slot {
		h.patchy = true
		if h.state == holding {
			h.schedule(h.keeper.Nodes.Clock.Now())
		}
	}
}

// Won records what a majority granted, and whether the caller had to wait for it.
func (h *Hold) Won(round *nodeset.Round, token int64, slot int, queued bool) {
	h.wonAt = h.keeper.Nodes.Clock.Now()
	spare := h.keeper.Nodes.NoteGrant(round, h.wonAt)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.token, h.slot, h.grant, h.spare, h.queued = token, slot, h.grant.WithToken(token), spare, queued
	for _, p := range h.promises {
		h.patchy = h.patchy || p.until > 0 && p.slot != slot
	}
}

// Begin gives a hold that has won its first handle, if there is time left.
func (h *Hold) Begin(first *Handle) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	now := h.keeper.Nodes.Clock.Now()
	if timer.Remaining(h.stopAt(), now) <= 0 {
		return errTooSlow
	}
	if !h.keeper.remember(h) {
		return errs.ErrClosed
	}
	first.hold, first.keys = h, h.Keys
	h.state, h.renewAt = holding, h.nextRenewal(h.Start)
	h.first, h.handles = first, append(h.firstSlice[:0], first)
	h.schedule(now)
	return nil
}

// validUntil is when a rival can be granted, at the earliest.
func (h *Hold) validUntil() time.Time {
	if h.MaxHold > 0 && h.MaxHold < h.deadline.Sub(h.Start)-h.Grace {
		return h.Start.Add(h.MaxHold + h.Grace)
	}
	return h.deadline
}

// stopAt is when the lease counts as lost, unless it is renewed before.
func (h *Hold) stopAt() time.Time { return h.validUntil().Add(-h.Grace) }

// lock locks h and returns the time, having ended the hold if that is up: no
// timer need have fired for a process that was paused to learn of it.
func (h *Hold) lock() (now time.Time) {
	h.mu.Lock()
	return h.checkTime()
}

func (h *Hold) checkTime() (now time.Time) {
	now = h.keeper.Nodes.Clock.Now()
	if h.state == asking || h.state == ended && !errors.Is(h.cause, errs.ErrClosed) || timer.Remaining(h.stopAt(), now) > 0 {
		return now
	}
	switch {
	case h.state == ended:
		h.cause = errRanOut // it was closed, and now its work is unprotected too
	case h.validUntil().Before(h.deadline):
		h.end(errs.ErrMaxHold)
		// The entries could outlast the grace period by a whole TTL.
		h.eviction = h.keeper.Nodes.Clock.AfterFunc(max(1, h.validUntil().Sub(now)), h.evict)
	case !h.renews():
		h.end(errRanOut)
	default:
		h.end(errExpired)
	}
	return now
}

// unlock unlocks h, and then reports if it has just been lost.
func (h *Hold) unlock() {
	loss := h.unheard
	h.unheard = nil
	h.mu.Unlock()
	if loss != nil {
		h.report(true, loss)
	}
}

func (h *Hold) report(lost bool, err error) {
	if k := h.keeper; k.Report != nil {
		k.Report(Event{h.first.Parent, lost, h.Name(), h.token, k.Nodes.Clock.Now().Sub(h.Start), err})
	}
}

// end stops renewal and ends the handles' contexts. The entries stay.
func (h *Hold) end(cause error) {
	if h.state != holding {
		return
	}
	h.state, h.cause = ended, cause
	h.keeper.alarms.Clear(&h.alarm)
	h.keeper.forget(h)
	for _, handle := range h.handles {
		handle.end(cause)
	}
	if errors.Is(cause, errs.ErrLost) {
		h.unheard = cause
	}
}

func (h *Hold) close() {
	h.lock()
	defer h.unlock()
	h.end(errs.ErrClosed)
}
