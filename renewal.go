package redlock

import (
	"time"

	"github.com/redlock/redlock/internal/node"
)

// repairAfter is when a lease that some node refused renews for the first time,
// so that it soon stands on all nodes. Shorter holds never pay for it.
const repairAfter = 25 * time.Millisecond

// schedule sets the hold's alarm for its next renewal or its end. Renewal
// never blocks, so one that hangs cannot hide that the lease is over.
func (h *hold) schedule(now time.Time) {
	if h.patchy && h.undo != nil {
		h.renewAt = earlier(h.renewAt, h.start.Add(repairAfter))
	}
	next := h.stopAt()
	if !h.fixed {
		next = earlier(next, h.renewAt)
	}
	h.locker.renewals.set(&h.alarm, now, remaining(next, now))
}

func (h *hold) ring() {
	now := h.lock()
	defer h.mu.Unlock()
	if h.ended == nil && !h.fixed && remaining(h.renewAt, now) <= 0 {
		h.renewAt = now.Add(retryAfter(h.ttl))
		r := h.newRenewal(now)
		h.locker.fanOut(&r.Op, r.count)
	}
	if h.ended == nil {
		h.schedule(now)
	} else if h.news != nil {
		go h.report(EventLost, h.news) // a slow hook must not delay the end of other leases
		h.news = nil
	}
}

// A renewal is one round that extends a hold. Its fields are under hold.mu.
// Operations are handed to the nodes under that mutex too, so that none can
// follow the release.
type renewal struct {
	node.Op
	hold *hold

	counted, refused int
	absent           []int // voting nodes that lack the key
	verdict          verdict
	observer         func(int, node.Reply) // may be nil
}

func (h *hold) newRenewal(now time.Time) *renewal {
	h.undo = nil
	r := &renewal{hold: h}
	r.Keys, r.Value, r.Start, r.Deadline, r.Sink = h.keys, h.value, now, h.stopAt(), r
	r.SetSpec(h.spec(node.Renew, now))
	return r
}

// Hear implements node.Sink.
func (r *renewal) Hear(i int, reply node.Reply) {
	r.hold.lock()
	defer r.hold.unlock()
	r.count(i, reply)
}

func (r *renewal) count(i int, reply node.Reply) {
	h := r.hold
	if h.ended == nil {
		reply = r.weigh(i, reply)
		r.act()
	}
	if r.observer != nil {
		r.observer(i, reply)
	}
}

// weigh applies one reply, and returns it as it was counted.
func (r *renewal) weigh(i int, reply node.Reply) node.Reply {
	h := r.hold
	// A quarantined node may have promised a rival and forgotten it, unless
	// its promise to this holder still runs.
	if reply.Outcome == node.Carried && !h.promised(i) {
		reply = node.Failure(errUnpromised)
	}
	switch reply.Outcome {
	case node.OK, node.Carried:
		r.counted++
		h.promise(i, r.Start)
	case node.Absent:
		r.refused++
		r.absent = append(r.absent, i)
	case node.Held:
		r.refused++
	case node.Revoked:
		h.end(ErrRevoked)
	}
	return reply
}

func (r *renewal) act() {
	h := r.hold
	if h.ended != nil {
		return
	}
	if r.verdict == pending {
		r.verdict = tally(len(h.promises), r.counted, r.refused)
		deadline := r.Start.Add(validity(h.ttl))
		switch {
		case !deadline.After(h.deadline): // a later round has won meanwhile
		case r.verdict == won:
			h.deadline, h.renewAt = deadline, nextRenewal(r.Start, h.ttl)
			h.schedule(h.locker.clock.Now())
		case r.verdict == lost:
			h.end(errVanished)
		}
	}
	if r.verdict == won {
		for _, i := range r.absent {
			h.plant(i, r.Start)
		}
		r.absent = nil
	}
}

func (h *hold) promised(i int) bool {
	p := h.promises[i]
	return p.slot == h.slot && remaining(h.start.Add(p.until), h.locker.clock.Now()) > 0
}

// promise records that node i counted in the round that began at start.
func (h *hold) promise(i int, start time.Time) {
	until := start.Sub(h.start) + validity(h.ttl)
	if p := &h.promises[i]; p.slot != h.slot || p.until < until {
		*p = promise{until, h.slot}
	}
}

// A planting puts the key on a node that lacks it, after a won round.
type planting struct {
	node.Op
	hold *hold
}

func (h *hold) plant(i int, roundStart time.Time) {
	p := &planting{hold: h}
	p.Keys, p.Value, p.Start, p.Deadline, p.Sink = h.keys, h.value, roundStart, h.stopAt(), p
	p.SetSpec(h.spec(node.Plant, roundStart))
	_ = h.locker.nodes[i].Submit(&p.Op) // the next renewal tries again
}

// Hear implements node.Sink.
func (p *planting) Hear(i int, reply node.Reply) {
	p.hold.lock()
	defer p.hold.unlock()
	if reply.Outcome == node.OK {
		p.hold.promise(i, p.Start)
	}
}
