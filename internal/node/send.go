package node

import (
	"context"
	"errors"
	"os"
	"runtime"

	"github.com/redis/go-redis/v9"
)

// send is the life of a sender: it takes whatever is waiting, sends it as one
// script and delivers the replies. There is no timer: a batch leaves at once
// on an idle node, and gathers while another is out.
func (n *Node) send() error {
	var f flight
	for {
		n.step(taking)
		if f.ctx == nil || f.ctx.Err() != nil {
			f.ctx, f.cancel = context.WithCancel(n.ctx)
		}
		n.fail(n.take(&f), ErrSilent)
		if len(f.ops) > 0 {
			n.fly(&f)
			if len(f.ops) > 1 {
				runtime.Gosched() // the callers just woken are about to submit more
			}
			clear(f.ops)
			f = flight{ops: f.ops[:0], ctx: f.ctx, cancel: f.cancel}
			continue
		}
		select {
		case <-n.wake:
		case <-n.ctx.Done():
			return nil
		}
	}
}

func (n *Node) fly(f *flight) {
	raw, err := n.exchange(f, f.ops)
	now := n.cfg.Clock.Now()
	report := Report{Took: now.Sub(f.sent), Err: err}
	if err != nil {
		n.land(f, err, now)
		_ = n.cfg.Observe(n.index, report) // there are no votes to take away
		n.fail(f.ops, err)
		return
	}

	if check, ok := raw[0].([]any); ok {
		report.State = new(State)
		*report.State, report.Err = decodeState(check, n.cfg.MaxTTL)
	}
	veto := n.cfg.Observe(n.index, report)
	if report.State != nil {
		n.mu.Lock()
		n.admission.update(n.cfg, *report.State, report.Err, f.sent)
		if veto != nil {
			n.admission.trusted = ""
		}
		n.mu.Unlock()
	}
	n.land(f, nil, now)
	if veto != nil {
		n.fail(f.ops, veto)
		return
	}
	for i, op := range f.ops {
		reply := decode(raw[1+i], report.State, report.Err)
		if reply.Outcome == Held && !f.repeated {
			op.refused.Or(1 << n.index)
		}
		n.deliver(op, reply)
	}
}

// exchange runs ops and returns the node's standing, then a reply for each.
func (n *Node) exchange(f *flight, ops []*Op) ([]any, error) {
	b := newBatch(ops, f.trusted, f.settings)
	raw, err := b.run(f.ctx, n.client)
	switch {
	case neverConnected(err):
		for _, op := range ops {
			op.markUnsent(n.index)
		}
	case connectionBroke(err): // as an idle one does; any script may run twice
		b.trusted, f.repeated = "", true
		raw, err = b.run(f.ctx, n.client)
	}

	switch {
	case redis.HasErrorPrefix(err, "NOPERM") && (len(ops) > 1 || len(ops) == 1 && len(ops[0].Keys) > 0):
		return n.exchangeApart(f, ops, err)
	case errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded), errors.Is(err, os.ErrDeadlineExceeded):
		return nil, ErrSilent // callers must not take this for the end of their own context
	case err != nil:
		return nil, explain(err)
	case len(raw) != 1+len(ops):
		return nil, errGarbled
	}
	return raw, nil
}

// exchangeApart halves a batch until it has found the names that the user may
// not touch: Redis refuses a whole script for one such key.
func (n *Node) exchangeApart(f *flight, ops []*Op, denied error) ([]any, error) {
	if len(ops) == 1 {
		raw, err := n.exchange(f, nil)
		return append(raw, []any{"error", denied.Error()}), err
	}
	front, err := n.exchange(f, ops[:len(ops)/2])
	if err != nil {
		return nil, err
	}
	back, err := n.exchange(f, ops[len(ops)/2:])
	if err != nil {
		return nil, err
	}
	if _, checked := back[0].([]any); checked {
		front[0] = back[0]
	}
	return append(front, back[1:]...), nil
}
