package redlockgocron

import (
	"context"
	"errors"

	"github.com/redlock/redlock"
)

// runUnder calls fn with the lease that held carries, and a context that has
// the values of job and ends with either.
func runUnder(job, held context.Context, fn func(context.Context, *redlock.Lease) error) error {
	lease, _ := redlock.FromContext(held)
	if lease.ValidFor() == 0 {
		return context.Cause(lease.Context())
	}
	ctx, cancel := context.WithCancelCause(leaseCarrier{job, held})
	defer cancel(nil)
	defer context.AfterFunc(held, func() { cancel(context.Cause(held)) })()

	err := fn(ctx, lease)
	if lease.ValidFor() > 0 {
		return err
	}
	if cause := context.Cause(lease.Context()); errors.Is(cause, redlock.ErrLost) && !errors.Is(err, cause) {
		return errors.Join(cause, err)
	}
	return err
}

// A leaseCarrier is a context that answers [redlock.FromContext] as held does.
type leaseCarrier struct {
	context.Context
	held context.Context
}

func (c leaseCarrier) Value(key any) any {
	if lease, ok := c.held.Value(key).(*redlock.Lease); ok {
		return lease
	}
	return c.Context.Value(key)
}
