package wait

import (
	"container/heap"
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/redlock/redlock/internal/errs"
	"github.com/redlock/redlock/internal/timer"
	"github.com/redlock/redlock/internal/wire"
)

// A line is the callers in this process that wait for the same lock. Only as many
// as could hold it together talk to the nodes, so the rest cost them nothing.
type line struct {
	key        lineKey
	leaders    int       // the callers that talk to the nodes
	waiters    waiters   // behind those
	front      *listener // of the latest leader, once it has one
	refusal    error     // the latest that a leader has met
	lastTicket int64     // the highest number that a leader has taken
}

type lineKey struct {
	names string
	limit int
}

type waiter struct {
	arrival uint64
	index   int // in its line; negative once it was called
	called  chan struct{}
	guest   bool   // it was not called to lead, but to follow a reader that has won
	ticket  string // that reader's
}

// waiters is a heap, by arrival. A caller whose first attempt was on its way
// when the line formed joins after some that came later.
type waiters []*waiter

func (w waiters) Len() int           { return len(w) }
func (w waiters) Less(i, j int) bool { return w[i].arrival < w[j].arrival }

func (w waiters) Swap(i, j int) {
	w[i], w[j] = w[j], w[i]
	w[i].index, w[j].index = i, j
}

func (w *waiters) Push(me any) {
	me.(*waiter).index = len(*w)
	*w = append(*w, me.(*waiter))
}

func (w *waiters) Pop() any {
	last := len(*w) - 1
	me := (*w)[last]
	(*w)[last], *w, me.index = nil, (*w)[:last], -1
	return me
}

// Arrive numbers a call, before its first attempt.
func (r *Room) Arrive() uint64 { return r.arrivals.Add(1) }

func lineKeyOf(keys []wire.Key, limit int) lineKey {
	if len(keys) == 1 {
		return lineKey{keys[0].Name, limit}
	}
	names := make([]string, len(keys))
	for i, key := range keys {
		names[i] = strconv.Quote(key.Name)
	}
	slices.Sort(names)
	return lineKey{wire.Reserved + strings.Join(names, ""), limit}
}

// HasLine reports whether callers in this process wait for a lock already.
func (r *Room) HasLine(keys []wire.Key, limit int) bool {
	if r.lineCount.Load() == 0 {
		return false
	}
	key := lineKeyOf(keys, limit)
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.lines[key] != nil
}

// PassOn tells the first in line for an exclusive lock that an owner in this
// process has just released it. Its attempt takes the release along.
func (r *Room) PassOn(keys []wire.Key, owner string) {
	key, w := lineKeyOf(keys, 0), wire.WakeUp{Gone: owner}
	r.mu.Lock()
	ln := r.lines[key]
	if ln != nil && ln.front != nil {
		w.Listener = ln.front.id
	}
	r.mu.Unlock()
	if ln == nil {
		r.nodes.Hurry() // all have given up since
	} else if w.Listener != "" {
		r.wake(w)
	}
}

// Waiting returns how many callers are in the room's lines.
func (r *Room) Waiting() (callers int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, ln := range r.lines {
		callers += ln.leaders + ln.waiters.Len()
	}
	return callers
}

// Wait waits behind this process's earlier callers and then in the nodes' queue,
// until an attempt wins. The miss is nil if the caller has made no attempt.
func (r *Room) Wait(ctx context.Context, c *Caller, miss *Result) error {
	for {
		ln, me := r.join(lineKeyOf(c.Keys, c.Limit), c.Arrival, miss)
		if me == nil {
			return r.lead(ctx, c, ln, miss)
		}
		err := r.nodes.Sleep(ctx, 0, me.called)
		leads, refusal := r.stopWaiting(ln, me)
		switch {
		case leads && err == nil:
			return r.lead(ctx, c, ln, nil) // its own miss is out of date
		case leads:
			r.handOn(ln, false, "")
		case err == nil:
			if c.Attempt(ctx, Claim{Ticket: me.ticket}).Kind == Won {
				return nil
			}
			miss = nil // nothing so far shows where the queue ends now
		}
		if err := r.nodes.Interrupted(ctx); err != nil {
			return errs.GaveUp(err, refusal)
		}
	}
}

// lead contends at the front of a line, and then lets the next caller do so.
func (r *Room) lead(ctx context.Context, c *Caller, ln *line, miss *Result) error {
	p := r.newPlace(c, ln)
	p.listens = true
	r.mu.Lock()
	ln.front = p.listener
	r.mu.Unlock()
	if len(c.Keys) >= largeSet {
		p.pollsUntil = r.nodes.Clock.Now().Add(c.pollingTime())
	}
	err := p.persist(ctx, miss, func(*Result) bool { return false })
	p.leave() // before the next caller asks, or it would find this ticket ahead
	r.handOn(ln, err == nil && c.Limit == wire.Shared, p.ticket)
	return err
}

// join returns the caller's line, and its place there unless it leads at once.
func (r *Room) join(key lineKey, arrival uint64, miss *Result) (*line, *waiter) {
	r.mu.Lock()
	defer r.mu.Unlock()
	ln := r.lines[key]
	if ln == nil {
		ln = &line{key: key}
		r.lines[key] = ln
		r.lineCount.Add(1)
	}
	if miss != nil {
		ln.refusal = miss.Err
	}
	if ln.leaders < max(1, key.limit) {
		ln.leaders++
		return ln, nil
	}
	me := &waiter{arrival: arrival, called: make(chan struct{}, 1)}
	heap.Push(&ln.waiters, me)
	return ln, me
}

// stopWaiting takes me out of the line, and reports whether it was called to lead.
func (r *Room) stopWaiting(ln *line, me *waiter) (leads bool, refusal error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	called := me.index < 0
	if !called {
		heap.Remove(&ln.waiters, me.index)
	}
	return called && !me.guest, ln.refusal
}

// handOn ends a caller's lead. A reader that has won takes all behind it along, on its ticket.
func (r *Room) handOn(ln *line, takesAlong bool, ticket string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	ln.front = nil
	for ln.waiters.Len() > 0 {
		next := heap.Pop(&ln.waiters).(*waiter)
		next.guest, next.ticket = takesAlong, ticket
		timer.Poke(next.called)
		if !takesAlong {
			return
		}
	}
	if ln.leaders--; ln.leaders == 0 {
		delete(r.lines, ln.key)
		r.lineCount.Add(-1)
		if ln.key.limit == 0 {
			r.nodes.Hurry() // a release may be waiting for this line's next attempt
		}
	}
}
