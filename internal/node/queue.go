package node

import (
	"errors"
	"slices"
	"time"

	"github.com/redlock/redlock/internal/wire"
)

const (
	// A full queue refuses requests, and that of a stalled node is full much sooner.
	maxQueue        = 1 << 20
	maxStalledQueue = 1 << 10
	// Releases beyond maxParked are not sent again, and their entries expire.
	maxParked   = 1 << 14
	resendAfter = 100 * time.Millisecond
	// maxBatch, as a sum of wire.Op.Weight, keeps a script from blocking its server for long.
	maxBatch = wire.MaxOps
	// Fewer requests than worthOverlap are cheaper to gather than to send beside another batch.
	worthOverlap = 16
)

// RideWait is how long an unhurried request waits for another to ride with. It
// then leaves within as long again.
const RideWait = 20 * time.Millisecond

// RideWaitFor is RideWait for a request with some names. A large set takes longer
// to be granted and released, and saves a node more if it is never sent.
func RideWaitFor(names int) time.Duration { return RideWait * time.Duration(1+names/100) }

// A due says how much of a node's queue is to leave.
type due uint8

const (
	dueNone    due = iota
	dueOverdue     // the requests that have waited for RideWait
	dueAll
)

var (
	errOverloaded = errors.New("too many operations are waiting for it")
	// ErrNeedless refuses the release of a lease that the node never got.
	ErrNeedless = errors.New("it never got the lock")
)

// Submit queues r without blocking. Requests on one name reach the node in the
// order of these calls, except that urgent ones pass a backlog. If Submit
// returns an error, r's Sink will not be called.
func (n *Node) Submit(r *Request) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.submit(r)
}

func (n *Node) submit(r *Request) error {
	if err := n.refusal(r); err != nil {
		r.markUnsent(n.index)
		return err
	}
	if r.overtakes(n.index) {
		n.cancelOut(r)
		return ErrNeedless
	}
	if len(n.queue) > maxBatch && r.Verb.Urgent() {
		n.urgent = append(n.urgent, r)
	} else {
		n.queue = append(n.queue, r)
	}
	if !r.Unhurried.Has(n.index) || n.drained != nil {
		n.due = dueAll
		n.dispatch()
	} else {
		n.awaitRide()
	}
	return nil
}

// cancelOut drops a release together with its acquire, which is how a node that
// lags catches up. Only their token is passed on, so that its counters keep step.
func (n *Node) cancelOut(release *Request) {
	release.Undoes.markUnsent(n.index)
	if release.Token > 0 && len(n.missed) < maxQueue {
		n.missed = wire.AppendMissed(n.missed, release.Keys, release.Token)
	}
}

func (n *Node) queued() int { return len(n.urgent) + len(n.queue) + min(1, len(n.missed)) }

func (n *Node) awaitRide() {
	if n.ride == nil {
		n.ride = n.cfg.Clock.AfterFunc(RideWait, n.endRide)
	}
}

// endRide leaves the latest requests waiting, since their releases may yet cancel them out.
func (n *Node) endRide() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.ride = nil
	n.raise(dueOverdue)
}

// Hurry sends what is waiting for company.
func (n *Node) Hurry() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.raise(dueAll)
}

func (n *Node) raise(level due) {
	if n.queued() > 0 {
		n.due = max(n.due, level)
		n.dispatch()
	}
}

func (n *Node) refusal(r *Request) error {
	switch {
	case n.stopped, n.drained != nil && !r.Verb.Undoes():
		return ErrStopped
	case r.needless(n.index):
		return ErrNeedless
	case n.queued() >= maxQueue:
		return errOverloaded
	case r.Verb.Undoes():
		return nil
	case r.Verb.Urgent() && len(n.urgent) < maxStalledQueue:
		return nil
	case n.queued() >= maxStalledQueue && n.stalled(r.Start):
		return wire.ErrSilent
	}
	return nil
}

func (n *Node) stalled(now time.Time) bool {
	return n.link.down || len(n.flights) > 0 && now.Sub(n.flights[0].sent) > stallAfter+n.link.typical
}

// flightLimit lets a busy node that is the only one work on a batch while the client
// reads the one before. Several nodes might run two batches in different orders, and
// would then disagree on tokens.
func (n *Node) flightLimit() int {
	if n.cfg.Alone && !n.link.down && len(n.queue) >= worthOverlap {
		return max(2, n.link.flights())
	}
	return n.link.flights()
}

func (n *Node) mayLaunch() bool {
	return n.due != dueNone && n.queued() > 0 && len(n.flights) < n.flightLimit() && (len(n.flights) == 0 || n.flights[0].overlaps)
}

// dispatch sees to it that a sender looks at the queue, if a batch could leave.
func (n *Node) dispatch() {
	if n.coming > 0 || n.stopped || !n.mayLaunch() {
		return
	}
	n.coming++
	if n.idle == 0 {
		n.cfg.Go(n.send)
		return
	}
	n.idle--
	select {
	case n.wake <- struct{}{}:
	default: // enough are waking already
		n.idle++
		n.coming--
	}
}

// take moves what can leave now from the queue to f, and returns what has
// waited too long. If f stays empty, the calling sender counts as idle.
func (n *Node) take(f *flight) (late []*Request) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.coming--
	if n.mayLaunch() {
		f.sent, f.overlaps = n.cfg.Clock.Now(), len(n.flights) > 0 || n.flightLimit() > 1
		p := packer{node: n, flight: f}
		n.urgent = p.pack(n.urgent)
		p.catchUp()
		n.queue = p.pack(n.queue)
		if late = p.late; p.early {
			n.awaitRide()
		}
		if p.early && len(n.missed) == 0 || n.queued() == 0 {
			n.due = dueNone
		}
	}
	if len(f.requests) == 0 {
		if f.carried {
			n.coming++ // as after a flight
		} else {
			n.idle++
		}
		n.checkDrained()
		return late
	}
	n.lastBatch = len(f.requests)
	if slices.ContainsFunc(f.requests, func(r *Request) bool { return len(r.Keys) > 0 }) {
		n.usedAt = f.sent
	}
	n.prepare(f)
	n.track(f, +1)
	n.flights = append(n.flights, f)
	n.dispatch()
	return late
}

// A packer fills one flight.
type packer struct {
	node    *Node
	flight  *flight
	size    int
	late    []*Request
	early   bool            // it stopped at a request that can wait
	blocked map[string]bool // the names of sets that were held back
}

// catchUp sends the tokens of the leases that were cancelled out. It goes first,
// since the acquires behind it may use the same counters.
func (p *packer) catchUp() {
	if n := p.node; len(n.missed) > 0 {
		var op wire.Op
		op, n.missed = wire.CatchUpOp(n.missed)
		p.flight.requests = append(p.flight.requests, &Request{Op: op})
		p.size++
	}
}

// pack takes requests from the front of a queue, and returns what is left of it.
func (p *packer) pack(queue []*Request) []*Request {
	n, f := p.node, p.flight
	var held []*Request // back, because an earlier request on one of their names is still out
	taken := 0
	for _, r := range queue {
		if p.size >= maxBatch || len(held) >= 4*maxBatch {
			break
		}
		cancelled := Mask(r.unsent.Load()).Has(n.index)
		if waited := f.sent.Sub(r.Start); n.due == dueOverdue && !cancelled && 0 <= waited && waited < RideWaitFor(len(r.Keys)) {
			p.early = true
			break
		}
		taken++
		switch {
		case cancelled: // its round is over
		case f.sent.After(r.Deadline) || r.needless(n.index):
			r.markUnsent(n.index)
			p.late = append(p.late, r)
		case len(n.flights) > 0 && slices.ContainsFunc(r.Keys, p.isBlocked):
			held = append(held, r)
			p.block(r.Keys)
		default:
			r.taken.Or(1 << n.index)
			f.requests = append(f.requests, r)
			p.size += r.Weight()
		}
	}
	if taken == len(queue) {
		return slices.Replace(queue, 0, taken, held...)
	}
	// Moving a long queue up for every batch would take quadratic time.
	gone := taken - len(held)
	clear(queue[:gone])
	copy(queue[gone:], held)
	return queue[gone:]
}

func (p *packer) isBlocked(k wire.Key) bool { return p.node.inFlight[k.Name] > 0 || p.blocked[k.Name] }

func (p *packer) block(keys []wire.Key) {
	if len(keys) == 1 {
		return // what blocked it blocks the requests behind it too
	}
	if p.blocked == nil {
		p.blocked = map[string]bool{}
	}
	for _, k := range keys {
		p.blocked[k.Name] = true
	}
}

func (n *Node) track(f *flight, change int) {
	if !f.overlaps {
		return
	}
	for _, r := range f.requests {
		for _, k := range r.Keys {
			if n.inFlight[k.Name] += change; n.inFlight[k.Name] == 0 {
				delete(n.inFlight, k.Name)
			}
		}
	}
}

// park keeps the releases among requests that failed, to send them again.
func (n *Node) park(failed []*Request) {
	for _, r := range failed {
		if r.Verb.Undoes() && len(n.parked) < maxParked && !n.stopped && !r.needless(n.index) {
			n.parked = append(n.parked, r.repeat())
		}
	}
	if len(n.parked) > 0 && n.retry == nil {
		n.retry = n.cfg.Clock.AfterFunc(resendAfter, func() {
			n.mu.Lock()
			defer n.mu.Unlock()
			n.unpark()
			n.dispatch()
		})
	}
}

func (n *Node) unpark() {
	if n.retry != nil {
		n.retry.Stop()
		n.queue, n.parked, n.retry, n.due = append(n.parked, n.queue...), nil, nil, dueAll
	}
}

// discard removes the matching requests from the queues and returns them.
func (n *Node) discard(match func(*Request) bool) (requests []*Request) {
	taken := func(r *Request) bool {
		if !match(r) {
			return false
		}
		r.markUnsent(n.index)
		requests = append(requests, r)
		return true
	}
	n.urgent, n.queue = slices.DeleteFunc(n.urgent, taken), slices.DeleteFunc(n.queue, taken)
	return requests
}

func (n *Node) checkDrained() {
	if n.drained == nil || n.queued() > 0 {
		return
	}
	for _, f := range n.flights {
		if slices.ContainsFunc(f.requests, func(r *Request) bool { return r.Verb.Tidies() }) {
			return
		}
	}
	n.endDrain()
}

func (n *Node) endDrain() {
	select {
	case <-n.drained:
	default:
		close(n.drained)
	}
}
