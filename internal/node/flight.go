package node

import (
	"errors"
	"runtime"
	"slices"
	"time"

	"github.com/redlock/redlock/internal/timer"
	"github.com/redlock/redlock/internal/wire"
)

// A flight is one batch on its way.
type flight struct {
	requests []*Request
	batch    *wire.Batch
	sent     time.Time
	overlaps bool // other flights may be out too, so its names are in inFlight
	carried  bool // by a caller, and not by a sender
	repeated bool // it was sent twice, and may have run twice

	mode    wire.Mode
	trusted *wire.Check // the check that it relies on, or nil if it makes its own
}

func (n *Node) newFlight() *flight { return &flight{batch: n.Keyspace.NewBatch(n.cfg.Client)} }

func (f *flight) reset() {
	clear(f.requests)
	*f = flight{requests: f.requests[:0], batch: f.batch}
}

var errTooLate = errors.New("it answered too late to count")

// send is the life of a sender: it takes whatever is waiting, sends it as one
// script and delivers the replies. There is no timer: a batch leaves at once
// on an idle node, and gathers while another is out.
func (n *Node) send() {
	f := n.newFlight()
	for {
		n.fail(n.take(f), wire.ErrSilent)
		if len(f.requests) > 0 {
			n.fly(f)
			if len(f.requests) > 2 {
				runtime.Gosched() // the callers just woken are about to submit more
			}
			f.reset()
			continue
		}
		select {
		case <-n.wake:
		case <-n.ctx.Done():
			return
		}
	}
}

// fly sends a batch and delivers its replies. Only a carried flight can fail to end.
func (n *Node) fly(f *flight) (ended bool) {
	result, err := n.exchange(f, f.requests)
	if errors.Is(err, errCarriedTooLong) {
		return false
	}
	now := n.cfg.Clock.Now()
	veto := n.cfg.Overseer.Observe(n.index, Report{Sent: f.sent, Landed: now, Check: result.Check, Err: err})
	if err != nil {
		n.crash(f, err, now)
		return true
	}

	ballot, named := n.land(f, result, veto, now)
	for i, r := range f.requests {
		reply := n.readReply(f, r, result.Replies[i], result.Check, now)
		switch {
		case veto != nil && (r.Verb.Votes() || r.Verb == wire.Probe):
			r.hear(n.index, vetoed(reply, veto))
		case named || !r.needsName() || reply.Outcome == wire.Failed || neverVotes(reply.Err()):
			r.hear(n.index, reply)
		default:
			ballot.requests, ballot.replies = append(ballot.requests, r), append(ballot.replies, reply)
		}
	}
	if len(ballot.requests) > 0 {
		n.awaitName(ballot)
	}
	return true
}

func (n *Node) readReply(f *flight, r *Request, raw any, check *wire.Check, now time.Time) wire.Reply {
	reply := wire.Decode(raw, check)
	switch {
	case reply.Outcome == wire.Held && !f.repeated:
		r.refused.Or(1 << n.index)
	case reply.Outcome == wire.Carried && check != nil:
		// A hundredth less, since the node's clock may be the faster one.
		age := check.Now.Sub(check.Since)
		reply.Detail.RivalServerUntil = now.Add(n.cfg.Window + n.cfg.Window/100 - (age - age/100))
	case reply.Outcome == wire.Failed && wire.IsReplica(reply.Err()):
		n.distrust(now)
	}
	if r.Verb.Holds() && timer.Remaining(r.Start.Add(Bound), now) < 0 {
		return wire.Failure(errTooLate)
	}
	return reply
}

// neverVotes reports an error that says more than the authority could.
func neverVotes(err error) bool {
	return errors.Is(err, wire.ErrUnfit) || errors.Is(err, wire.ErrDenied)
}

// vetoed keeps what a probe found, which is how a veto comes to be lifted.
func vetoed(reply wire.Reply, veto error) wire.Reply {
	if reply.Detail == nil || reply.Detail.Ledger == nil {
		return wire.Failure(veto)
	}
	reply.Detail.Err = veto
	return reply
}

// endFlight needs n.mu. The calling sender looks at the queue next.
func (n *Node) endFlight(f *flight) {
	n.coming++
	n.track(f, -1)
	n.flights = slices.DeleteFunc(n.flights, func(other *flight) bool { return other == f })
}

// land ends a flight that was answered. It returns an empty ballot for the
// replies that must wait, unless the server is named already.
func (n *Node) land(f *flight, result wire.Result, veto error, now time.Time) (b ballot, named bool) {
	check, again := result.Check, f.requests
	n.mu.Lock()
	n.endFlight(f)
	n.link.record(now.Sub(f.sent), now)
	b = ballot{sent: f.sent, namedSince: now.Add(-n.cfg.Window)}
	if check != nil {
		n.trust.learn(check, f, n.naming.server)
		b.server, b.unmarked = check.Server, f.mode == wire.Mark && wire.IsUnmarked(check.Err)
		if check.Marked {
			n.naming.markable = ""
		}
	} else {
		b.server = f.trusted.Server
	}
	if veto != nil {
		n.trust.check = nil
	}
	// A node that has no marker, or is a replica, has released nothing.
	if check == nil || check.Marked {
		n.unpark()
		again = failedUndoes(f.requests, result)
	}
	if n.drained == nil {
		n.park(again)
	}
	for _, r := range f.requests {
		b.namedSince = timer.Later(b.namedSince, r.NamedSince)
	}
	named = f.mode.Plain() || n.naming.covers(&b)
	n.mu.Unlock()

	if check != nil && (wire.IsReplica(check.Err) || errors.Is(veto, ErrSuperseded)) {
		n.distrust(now)
	}
	return b, named
}

// failedUndoes returns the releases that failed inside a script, for a reason that may pass.
func failedUndoes(requests []*Request, result wire.Result) (failed []*Request) {
	for i, r := range requests {
		if _, isCode := result.Replies[i].(int64); !isCode && r.Verb.Undoes() && !neverVotes(wire.Decode(result.Replies[i], result.Check).Err()) {
			failed = append(failed, r)
		}
	}
	return failed
}

// crash ends a flight that failed.
func (n *Node) crash(f *flight, err error, now time.Time) {
	n.giveUp(f.requests, err)
	n.mu.Lock()
	n.endFlight(f)
	n.link.down = true
	if n.drained != nil {
		n.endDrain()
	}
	n.park(f.requests)
	n.mu.Unlock()
	n.distrust(now)
	n.fail(f.requests, err)
}
