package redlock

import (
	"context"
	"fmt"
)

type leaseKey struct{}

// FromContext returns the innermost lease that ctx carries: the contexts of
// [Locker.Do] and [Lease.Context], and those derived from them, carry one.
func FromContext(ctx context.Context) (*Lease, bool) {
	lease, ok := ctx.Value(leaseKey{}).(*Lease)
	return lease, ok
}

// nested deals with a request for a name that ctx already holds. It returns
// neither a lease nor an error if there is no such name.
func (l *Locker) nested(ctx context.Context, req *request) (*Lease, error) {
	for outer, ok := FromContext(ctx); ok; outer, ok = FromContext(outer.parent) {
		if outer.hold.locker != l {
			continue
		}
		if common := outer.hold.overlap(req); common > 0 {
			if lease, err := outer.hold.reenterWith(ctx, req, common); lease != nil || err != nil {
				return lease, err
			}
		}
	}
	return nil, nil
}

// overlap returns how many names two requests have in common.
func (r *request) overlap(other *request) (common int) {
	names := make(map[string]bool, len(r.keys))
	for _, key := range r.keys {
		names[key.Name] = true
	}
	for _, key := range other.keys {
		if names[key.Name] {
			common++
		}
	}
	return common
}

func (h *hold) reenterWith(ctx context.Context, req *request, common int) (*Lease, error) {
	h.lock()
	defer h.unlock()
	covered := common == len(req.keys) && (req.limit() == h.limit() || req.shared && h.limit() == 0)
	switch {
	case len(h.leases) == 0, h.ended != nil && !req.reenter:
		return nil, nil
	case h.ended != nil:
		return nil, h.ended // a new grant must not pass for the old one
	case !req.reenter:
		return nil, fmt.Errorf("%w: this context already holds %.200q; release it first, or ask for WithReentry", ErrDeadlock, h.name())
	case !covered:
		return nil, fmt.Errorf("%w: this context holds %.200q, but with fewer names or as another kind of lock; take all that you need in the outer call",
			ErrDeadlock, h.name())
	}
	inner := &Lease{hold: h, keys: req.keys, parent: ctx}
	h.leases = append(h.leases, inner)
	return inner, nil
}
