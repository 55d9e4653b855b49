package redlock

import (
	"container/list"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
)

// waiting is the part of the queue that is inside this process.
type waiting struct {
	subscribe sync.Once
	lineCount atomic.Int64 // lets calls skip the mutex while nobody waits

	mu        sync.Mutex
	lines     map[lineKey]*line
	listeners map[string]*listener
}

// A line is the goroutines that wait for the same lock. Only the first talks
// to the nodes, so a thousand of them cost the nodes no more than one.
type line struct {
	key     lineKey
	waiters list.List // of *waiter
	refusal error     // the latest that the first has met
}

type lineKey struct {
	names string
	limit int
}

type waiter struct {
	line    *line
	element *list.Element // nil once it has left the line
	turn    chan struct{}
	guestOf *place // the place of a reader that has won and takes this one along
}

func (r *request) lineKey() lineKey {
	if len(r.keys) == 1 {
		return lineKey{JoinName(r.name()), r.limit()}
	}
	names := make([]string, len(r.keys))
	for i, key := range r.keys {
		names[i] = key.Name
	}
	slices.Sort(names)
	return lineKey{JoinName(names...), r.limit()}
}

func (w *waiting) hasLine(req *request) bool {
	if w.lineCount.Load() == 0 {
		return false
	}
	key := req.lineKey()
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.lines[key] != nil
}

// waitInLine waits behind this process's earlier callers, and then in the
// nodes' queue. The miss is nil if the caller has made no attempt.
func (l *Locker) waitInLine(ctx context.Context, req *request, m *miss) (*Lease, error) {
	l.listen()
	for {
		me, first := l.waiting.join(req.lineKey(), m)
		if first {
			return l.lead(ctx, req, me, m)
		}
		err := l.sleep(ctx, 0, me.turn)
		host, refusal := l.waiting.wakeUp(me, err != nil)
		if host == nil && err == nil {
			return l.lead(ctx, req, me, nil) // its own miss is out of date
		}
		if host != nil {
			var lease *Lease
			if err == nil {
				lease, _ = l.attempt(ctx, req, claim{ticket: host.ticket})
			}
			host.leave()
			m = nil // nothing so far shows where the queue ends now
			if lease != nil {
				return lease, nil
			}
		}
		if err := l.interrupted(ctx); err != nil {
			return nil, withContext(err, refusal)
		}
	}
}

// lead contends as the first of a line, and then hands the line on.
func (l *Locker) lead(ctx context.Context, req *request, me *waiter, m *miss) (*Lease, error) {
	p := l.newPlace(req)
	lease, err := p.persist(ctx, m, func(m *miss) bool {
		_ = l.waiting.note(me.line, m.err)
		return false
	})
	if _, refused := errors.AsType[*QuorumError](err); err != nil && !refused && ctx.Err() != nil {
		err = withContext(l.interrupted(ctx), l.waiting.note(me.line, nil))
	}

	var guests []*waiter
	if lease != nil && req.shared {
		guests = l.waiting.takeAlong(me, p)
	}
	p.leave() // before the next of the line asks, or it would find this ticket ahead
	l.step()
	for _, guest := range guests {
		poke(guest.turn)
		l.step()
	}
	_, _ = l.waiting.wakeUp(me, true)
	l.step()
	return lease, err
}

// step is node.Config.Step for the goroutines of callers.
func (l *Locker) step() {
	if l.cfg.step != nil {
		l.cfg.step(callerLane)
	}
}

func (w *waiting) join(key lineKey, m *miss) (me *waiter, first bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	ln := w.lines[key]
	if ln == nil {
		if w.lines == nil {
			w.lines = map[lineKey]*line{}
		}
		ln = &line{key: key}
		w.lines[key] = ln
		w.lineCount.Add(1)
	}
	if m != nil {
		ln.refusal = m.err
	}
	me = &waiter{line: ln, turn: make(chan struct{}, 1)}
	me.element = ln.waiters.PushBack(me)
	return me, ln.waiters.Len() == 1
}

// note records a line's latest refusal, unless that is nil, and returns it.
func (w *waiting) note(ln *line, refusal error) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if refusal != nil {
		ln.refusal = refusal
	}
	return ln.refusal
}

// wakeUp returns whose guest me is, if anyone's, and the line's latest
// refusal. If me quits, the turn passes on.
func (w *waiting) wakeUp(me *waiter, quits bool) (host *place, refusal error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	ln := me.line
	if quits && me.element != nil {
		wasFirst := ln.waiters.Front() == me.element
		ln.waiters.Remove(me.element)
		me.element = nil
		if next := ln.waiters.Front(); next == nil {
			delete(w.lines, ln.key)
			w.lineCount.Add(-1)
		} else if wasFirst {
			poke(next.Value.(*waiter).turn)
		}
	}
	return me.guestOf, ln.refusal
}

// takeAlong takes the readers behind me out of the line, to enter on me's ticket.
func (w *waiting) takeAlong(me *waiter, p *place) (guests []*waiter) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for me.element.Next() != nil {
		guest := me.line.waiters.Remove(me.element.Next()).(*waiter)
		guest.element, guest.guestOf = nil, p
		guests = append(guests, guest)
	}
	p.users += len(guests)
	return guests
}

// dropUser reports whether the caller was the last user of p.
func (w *waiting) dropUser(p *place) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.listeners, p.listener.id)
	p.users--
	return p.users == 0
}
