package redlock

import (
	"context"
	"errors"
	"log/slog"

	"golang.org/x/sync/semaphore"

	"github.com/redlock/redlock/internal/admission"
	"github.com/redlock/redlock/internal/lease"
	"github.com/redlock/redlock/internal/nodeset"
	"github.com/redlock/redlock/internal/random"
	"github.com/redlock/redlock/internal/vote"
	"github.com/redlock/redlock/internal/wait"
	"github.com/redlock/redlock/internal/wire"
)

// maxNamesInFlight bounds the attempts that are with the nodes at once. Further
// callers wait their turn here, so that renewals and releases never queue behind
// them and no attempt times out for want of its turn.
const maxNamesInFlight = 2048

// A quorum is a set of nodes, of which a majority grants a lock.
type quorum struct {
	nodes     *nodeset.Set
	admission *admission.Admission
	keeper    *lease.Keeper
	room      *wait.Room
	random    *random.Source
	gate      *semaphore.Weighted

	logger                     *slog.Logger
	quarantineHush, outageHush hush
}

// attempt asks all nodes once, under a new owner, and cleans up unless it wins.
func (q *quorum) attempt(ctx context.Context, req *request, claim wait.Claim) (*Lease, wait.Result) {
	if err := q.admission.Enrol(); err != nil {
		return nil, wait.Result{Err: err}
	}
	names := int64(len(req.Keys))
	if q.gate.Acquire(ctx, names) != nil {
		return nil, wait.Result{Kind: wait.Unclear} // ctx has ended
	}
	defer q.gate.Release(names)

	// The clock is read first, so the lease ends here before it does on any node.
	hold := q.keeper.NewHold(&req.Terms)
	round := q.nodes.NewRound(hold.Op(bid(hold, claim)), hold.Start, untilGrantedOrRefused)
	round.Also = hold.Follow(&round.Request)
	round.Abandon = q.nodes.Life.Done() // in time for Close to see the clean-up through
	if claim.Ticket == "" {
		round.Unhurried = q.nodes.SpareAt(hold.Start, len(req.Keys))
	}

	// The nodes are asked side by side, on the set's errgroup.
	votes := q.nodes.Run(ctx, round, hold.VoteTimeout(hold.Start))

	granted, result := q.conclude(ctx, req, hold, claim, round, votes)
	if granted == nil {
		hold.Abort(claim.Ticket, claim.Life)
		result.Crowded = result.Kind == wait.NoQuorum && q.gateIsFull()
	}
	return granted, result
}

func (q *quorum) gateIsFull() bool {
	if !q.gate.TryAcquire(1) {
		return true
	}
	q.gate.Release(1)
	return false
}

// bid is what an attempt asks of each node.
func bid(hold *lease.Hold, claim wait.Claim) wire.Spec {
	if hold.Resumes != "" {
		spec := hold.Spec(wire.Resume)
		spec.Slot, spec.Gone = claim.Slot, hold.Resumes
		return spec
	}
	spec := hold.Spec(wire.Acquire)
	spec.Slot, spec.Ticket, spec.Gone, spec.Yields = claim.Slot, claim.Ticket, claim.Gone, claim.Yields
	if claim.Refresh {
		spec.Life = claim.Life
	}
	return spec
}

func untilGrantedOrRefused(votes []wire.Reply) nodeset.Need {
	if verdict, _ := vote.Tally(votes, vote.Slot); verdict == vote.Won {
		return nodeset.NeedNothing
	}
	if verdict, _ := vote.Tally(votes, vote.Rival); verdict == vote.Won {
		return nodeset.NeedNothing
	}
	// A frozen node must not keep a split vote, and the names that it took, waiting.
	if vote.On(votes, vote.Answered) != vote.Pending {
		return nodeset.NeedHealthy
	}
	return nodeset.NeedMore
}

// conclude turns the votes of an attempt into a lease: a majority, then a token,
// then enough validity left.
func (q *quorum) conclude(ctx context.Context, req *request, hold *lease.Hold, claim wait.Claim, round *nodeset.Round, votes []wire.Reply) (*Lease, wait.Result) {
	// These very votes may have shown that the nodes and this client disagree.
	if err := q.admission.Fault(); err != nil {
		return nil, wait.Result{Err: err}
	}
	verdict, slot := vote.Tally(votes, vote.Slot)
	if verdict != vote.Won {
		miss := wait.ReadRefusals(votes, claim, req.Limit, req.once)
		miss.Err = q.refusal(miss.Err, req.Name(), votes)
		return nil, miss
	}
	fallShort := func(reason error, replies []wire.Reply) (*Lease, wait.Result) {
		return nil, wait.Result{Kind: wait.Unclear, Err: q.refusal(reason, req.Name(), replies), Slot: slot}
	}

	token, final := chooseToken(votes, slot)
	hold.Won(round, token, slot, claim.Ticket != "")
	if !final {
		if replies, confirmed := q.confirmToken(ctx, hold); !confirmed {
			return fallShort(errNoToken, replies)
		}
	}
	if hold.Long() {
		if replies, written := hold.Lengthen(ctx); !written {
			return fallShort(errNotLengthened, replies)
		}
	}

	granted := newLease(ctx, req.namespace)
	if err := hold.Begin(&granted.handle); errors.Is(err, ErrClosed) {
		return nil, wait.Result{Err: err}
	} else if err != nil {
		return fallShort(err, votes)
	}
	return granted, wait.Result{Kind: wait.Won, Granted: nodeset.Those(votes, wire.OK)}
}
