package redlock

import (
	"cmp"
	"context"
	"time"

	"github.com/redlock/redlock/internal/errs"
	"github.com/redlock/redlock/internal/wait"
)

// contend makes attempts until one wins or the request gives up.
func (q *quorum) contend(ctx context.Context, req *request) (*Lease, error) {
	if err := ctx.Err(); err != nil {
		return nil, errs.GaveUp(err, nil)
	}
	req.arrival = q.room.Arrive()
	// Several callers lead a semaphore's line. If it formed only at a refusal,
	// newcomers would take those places from callers whose first try is still out.
	if !req.once && (req.Limit > 1 || q.room.HasLine(req.Keys, req.Limit)) {
		return q.await(ctx, req, nil)
	}
	granted, result := q.attempt(ctx, req, q.room.FirstClaim(req.Limit))
	if result.Crowded && req.once { // the fault may lie with this process, which a flood of callers can stall
		granted, result = q.attempt(ctx, req, q.room.FirstClaim(req.Limit))
	}
	if granted != nil {
		return granted, nil
	}
	miss := result
	if err := q.nodes.Interrupted(ctx); err != nil {
		return nil, errs.GaveUp(err, miss.CutShort(err))
	}
	if miss.Kind == wait.Hopeless || req.once && miss.Kind != wait.Unclear {
		return nil, miss.Err
	}
	return q.await(ctx, req, &miss)
}

// await goes on after a first miss, which is nil if the caller has gone straight into a line.
func (q *quorum) await(ctx context.Context, req *request, first *wait.Result) (granted *Lease, err error) {
	caller := &wait.Caller{Keys: req.Keys, Limit: req.Limit, Arrival: req.arrival}
	var outageBegan time.Time
	caller.Attempt = func(ctx context.Context, claim wait.Claim) (result wait.Result) {
		if granted, result = q.attempt(ctx, req, claim); result.Kind != wait.NoQuorum || req.once {
			outageBegan = time.Time{}
			return result
		}
		outageBegan = cmp.Or(outageBegan, q.nodes.Clock.Now())
		q.warnOfWait(ctx, result, outageBegan)
		return result
	}
	if req.once {
		err = q.room.SettleSplit(ctx, caller, first)
	} else {
		err = q.room.Wait(ctx, caller, first)
	}
	return granted, err
}
