package node

import (
	"context"
	"errors"
	"slices"
	"time"
)

// The bounds on a node's queue, in operations, and on a batch, in names.
const (
	maxQueue        = 1 << 18
	maxStalledQueue = 1 << 10
	maxParked       = 1 << 14
	maxBatch        = 512
	resendAfter     = 100 * time.Millisecond
)

// RideWait is the longest that an unhurried operation waits for another to ride with.
const RideWait = 4 * time.Millisecond

var (
	errOverloaded = errors.New("too many operations are waiting for it")
	errNeedless   = errors.New("it never got the lock")
)

// A flight is one batch on its way.
type flight struct {
	ops      []*Op
	sent     time.Time
	overlaps bool // other flights may be out too, so its names are in inFlight
	ctx      context.Context
	cancel   context.CancelFunc
	repeated bool // it was sent twice, and the first copy may yet run
	trusted  string
	settings string
}

// Submit queues op without blocking. Operations on one name reach the node in
// the order of these calls. If it returns an error, op's Sink will not be called.
func (n *Node) Submit(op *Op) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	// go-redis dials and greets several times over. Ending that here, when
	// there is new work, saves every batch a timer.
	if len(n.flights) > 0 && op.Start.Sub(n.flights[0].sent) > IOTimeout {
		n.flights[0].cancel()
	}
	if err := n.refusal(op); err != nil {
		op.markUnsent(n.index)
		return err
	}
	n.queue = append(n.queue, op)
	if !op.Unhurried.has(n.index) || n.drained != nil {
		n.due = true
		n.dispatch()
	} else if n.ride == nil {
		n.ride = n.cfg.Clock.AfterFunc(RideWait, n.endRide)
	}
	return nil
}

func (n *Node) endRide() {
	n.mu.Lock()
	n.ride = nil
	n.mu.Unlock()
	n.Hurry()
}

// Hurry sends what is waiting for company.
func (n *Node) Hurry() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.due = len(n.queue) > 0
	n.dispatch()
}

func (n *Node) refusal(op *Op) error {
	switch {
	case n.stopped, n.drained != nil && op.verb != Release:
		return ErrStopped
	case op.needless(n.index):
		return errNeedless
	case len(n.queue) >= maxQueue:
		return errOverloaded
	case len(n.queue) >= maxStalledQueue && op.verb != Release && n.stalled(op.Start):
		return ErrSilent
	}
	return nil
}

func (n *Node) stalled(now time.Time) bool {
	return n.link.down || len(n.flights) > 0 && now.Sub(n.flights[0].sent) > stallAfter+n.link.typical
}

func (n *Node) mayLaunch() bool {
	return n.due && len(n.queue) > 0 && len(n.flights) < n.link.flights() && (len(n.flights) == 0 || n.flights[0].overlaps)
}

// dispatch sees to it that a sender looks at the queue, if one could leave.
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
func (n *Node) take(f *flight) (late []*Op) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.coming--
	if n.mayLaunch() {
		f.sent, f.overlaps = n.cfg.Clock.Now(), len(n.flights) > 0 || n.link.flights() > 1
		late = n.fill(f)
		n.due = len(n.queue) > 0
	}
	if len(f.ops) == 0 {
		n.idle++
		n.checkDrained()
		return late
	}

	f.trusted, f.settings = n.admission.trusted, n.admission.settings
	if age := f.sent.Sub(n.admission.checkedAt); slices.ContainsFunc(f.ops, func(op *Op) bool { return age >= op.trustFor }) {
		f.trusted = ""
	}
	n.track(f, +1)
	n.flights = append(n.flights, f)
	n.dispatch()
	return late
}

func (n *Node) fill(f *flight) (late []*Op) {
	var held []*Op // back, because an earlier operation on one of their names is still out
	var heldNames map[string]bool
	size, taken := 0, 0
	for _, op := range n.queue {
		if size >= maxBatch {
			break
		}
		taken++
		switch {
		case f.sent.After(op.Deadline) || op.needless(n.index):
			op.markUnsent(n.index)
			late = append(late, op)
		case len(n.flights) > 0 && slices.ContainsFunc(op.Keys, func(k Key) bool { return n.inFlight[k.Name] > 0 || heldNames[k.Name] }):
			held = append(held, op)
			if len(op.Keys) > 1 {
				heldNames = addNames(heldNames, op.Keys)
			}
		default:
			f.ops = append(f.ops, op)
			size += max(1, len(op.Keys))
		}
	}
	if taken == len(n.queue) {
		n.queue = slices.Replace(n.queue, 0, taken, held...)
		return late
	}
	// Moving a long queue up for every batch would take quadratic time.
	gone := taken - len(held)
	clear(n.queue[:gone])
	n.queue = n.queue[gone:]
	copy(n.queue, held)
	return late
}

func addNames(set map[string]bool, keys []Key) map[string]bool {
	if set == nil {
		set = map[string]bool{}
	}
	for _, k := range keys {
		set[k.Name] = true
	}
	return set
}

func (n *Node) track(f *flight, change int) {
	if !f.overlaps {
		return
	}
	for _, op := range f.ops {
		for _, k := range op.Keys {
			if n.inFlight[k.Name] += change; n.inFlight[k.Name] == 0 {
				delete(n.inFlight, k.Name)
			}
		}
	}
}

// land ends a flight. The calling sender looks at the queue next.
func (n *Node) land(f *flight, err error, now time.Time) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.coming++
	n.track(f, -1)
	n.flights = slices.DeleteFunc(n.flights, func(other *flight) bool { return other == f })
	if err == nil {
		n.link.record(now.Sub(f.sent), now)
		n.unpark()
		return
	}

	n.link.down, n.admission.trusted = true, ""
	if n.drained != nil {
		n.endDrain()
	}
	for _, op := range f.ops {
		if op.verb == Release && len(n.parked) < maxParked && !n.stopped && !op.needless(n.index) {
			n.parked = append(n.parked, op.repeat())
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
		n.queue, n.parked, n.retry, n.due = append(n.parked, n.queue...), nil, nil, true
	}
}

// discard removes the matching operations from the queue and returns them.
func (n *Node) discard(match func(*Op) bool) (ops []*Op) {
	n.queue = slices.DeleteFunc(n.queue, func(op *Op) bool {
		if !match(op) {
			return false
		}
		op.markUnsent(n.index)
		ops = append(ops, op)
		return true
	})
	return ops
}

func (n *Node) checkDrained() {
	if n.drained == nil || len(n.queue) > 0 {
		return
	}
	for _, f := range n.flights {
		if slices.ContainsFunc(f.ops, func(op *Op) bool { return op.verb == Release || op.verb == Leave || op.verb == Withdraw }) {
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
