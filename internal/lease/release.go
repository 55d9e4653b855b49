package lease

import (
	"context"
	"errors"
	"time"

	"github.com/redlock/redlock/internal/errs"
	"github.com/redlock/redlock/internal/node"
	"github.com/redlock/redlock/internal/nodeset"
	"github.com/redlock/redlock/internal/transport"
	"github.com/redlock/redlock/internal/vote"
	"github.com/redlock/redlock/internal/wire"
)

// Abort takes back all that an attempt was granted. The ticket, which a grant
// takes out of the queue, returns there for life.
func (h *Hold) Abort(ticket string, life time.Duration) {
	spec := wire.Spec{Verb: wire.Release, Limit: h.Limit, Ticket: ticket, Life: life}
	if h.Resumes != "" {
		spec = wire.Spec{Verb: wire.Restore, Limit: h.Limit, Gone: h.Resumes}
	}
	h.mu.Lock()
	h.state = ended
	r := h.undoRound(spec, h.keeper.Nodes.Clock.Now())
	r.Aborts = true
	h.mu.Unlock()
	h.keeper.Nodes.Send(r)
}

// releaseRound makes the round that takes the owner off every node, or leaves it
// there for keep.
func (h *Hold) releaseRound(now time.Time, keep time.Duration) *nodeset.Round {
	r := h.undoRound(wire.Spec{Verb: wire.Release, TTL: keep, Limit: h.Limit, Gone: h.Resumes}, now)
	if r.Token = h.token; keep > 0 {
		r.Undoes = nil // the nodes are to have the entry
	}
	// The nodes that the grant did not wait for need not hear at once: after a
	// short hold the next call will take this along, and on a contended name
	// the next waiter will.
	if held := now.Sub(h.wonAt); nodeset.Quick(held, len(h.Keys)) || h.Limit == 0 && h.queued && held > 0 {
		r.Unhurried = h.spare
	}
	return r
}

// undoRound makes a round that is sent again, if need be, for as long as an entry can be left.
func (h *Hold) undoRound(spec wire.Spec, now time.Time) *nodeset.Round {
	r := h.keeper.Nodes.NewRound(h.Op(spec), now, nodeset.UntilMajority)
	r.Deadline = now.Add(max(h.TTL, h.MinHold) + 2*transport.Timeout)
	// After longer, a copy may have brought the entry to a node that never got the acquire.
	if now.Sub(h.Start) < node.Bound {
		r.Undoes = h.acquire
	}
	return r
}

func (h *Hold) evict() {
	now := h.lock()
	defer h.unlock()
	h.keeper.Nodes.Send(h.releaseRound(now, 0))
}

func (h *Hold) runRelease(r *nodeset.Round) error {
	nodes := h.keeper.Nodes
	var replies []wire.Reply
	if line := h.keeper.Line; h.Limit == 0 && h.MinHold == 0 && line.HasLine(h.Keys, 0) {
		// The release and the next caller's attempt make one batch, and so one round trip.
		r.Unhurried = nodes.Everyone()
		nodes.Send(r)
		line.PassOn(h.Keys, h.grant.Owner())
		replies = nodes.Await(context.Background(), r, node.Bound)
	} else {
		replies = nodes.Run(context.Background(), r, node.Bound)
	}
	switch {
	case vote.On(replies, vote.Agreed) == vote.Won:
		return nil
	case errors.Is(replies[0].Err(), node.ErrStopped):
		return errs.ErrClosed
	}
	return nodes.Refuse(errs.ErrNoQuorum, h.Name(), replies)
}
