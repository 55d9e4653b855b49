package redlock

import (
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/redlock/redlock/internal/node"
)

// Inspect reads a name's status from the nodes, and writes nothing. Without a
// quorum it returns [ErrNoQuorum] as well as each node's view. The answer is
// out of date as soon as it is given: only a lease excludes anyone.
func (l *Locker) Inspect(ctx context.Context, name string) (Status, error) {
	views, err := l.view(ctx, name, node.Spec{}, untilViewed)
	if err != nil {
		return Status{Name: name}, err
	}
	s, err := l.status(name, views)
	if err != nil {
		err = withContext(ctx.Err(), err)
	}
	return s, err
}

func (l *Locker) view(ctx context.Context, name string, spec node.Spec, j judge) ([]node.Reply, error) {
	if err := checkName(name); err != nil {
		return nil, err
	}
	if err := l.interrupted(ctx); err != nil {
		return nil, withContext(err, nil)
	}
	spec.Verb = node.Inspect
	views := l.ask(ctx, spec, []node.Key{node.NewKey(name)}, "", j)
	if err := l.interrupted(ctx); err != nil && !errors.Is(err, context.DeadlineExceeded) {
		return nil, withContext(err, nil)
	}
	return views, nil
}

// untilViewed lingers once there is a verdict, or can be none.
func untilViewed(views []node.Reply) hearing {
	c := takeCensus(views)
	if tally(len(views), c[node.OK], c[node.Failed]+c[node.Carried]) != pending && untilHealthy(views) == linger {
		return linger
	}
	return listen
}

func untilSettled(views []node.Reply) hearing {
	if s := verdictOn(views); s.settled() && (s.State == StateFree || s.Kind == KindExclusive) {
		return enough
	}
	return untilViewed(views)
}

// Watch yields the status of a name, and then again whenever its state or its
// holders change, until ctx ends or the loop is left. It runs on the caller's
// goroutine, so a slow caller holds up nobody and only misses some changes.
//
// A loss of quorum is yielded once, with [ErrNoQuorum], and the watch goes on.
// Any other error is the last. The end of ctx is not yielded.
func (l *Locker) Watch(ctx context.Context, name string) iter.Seq2[Status, error] {
	return func(yield func(Status, error) bool) {
		if err := checkName(name); err != nil {
			yield(Status{Name: name}, err)
			return
		}
		l.listen()
		p := l.newPlace(&request{keys: []node.Key{node.NewKey(name)}})
		p.ticket = node.Ticket(node.Watcher, 0, p.listener.id, l.id)
		defer p.leave()
		if err := p.watch(ctx, yield); err != nil && ctx.Err() == nil {
			yield(Status{Name: name}, err)
		}
	}
}

func (p *place) watch(ctx context.Context, yield func(Status, error) bool) error {
	l := p.locker
	var shown Status
	var unsettledSince time.Time
	for {
		l.waiting.takeGone(p.listener)
		views, err := l.view(ctx, p.req.name(), node.Spec{Ticket: p.ticket, Life: ticketLife}, untilSettled)
		if err != nil || ctx.Err() != nil {
			return err
		}
		s, err := l.status(p.req.name(), views)
		now, pause := l.clock.Now(), heartbeat
		if s.settled() || s.State == StateNoQuorum {
			unsettledSince = time.Time{}
		} else if unsettledSince.IsZero() {
			unsettledSince = now
		}
		// Every handover passes through a split, which is news only if it lasts.
		if (unsettledSince.IsZero() || now.Sub(unsettledSince) >= heartbeat) && !sameHolders(s, shown) {
			if shown = s; !yield(s, err) {
				return nil
			}
		}
		for _, h := range s.Holders {
			if h.Left > 0 {
				pause = min(pause, h.Left+time.Millisecond) // no wake-up follows an expiry
			}
		}
		if err := l.sleep(ctx, pause, p.listener.woken); err != nil {
			return err
		}
	}
}

func sameHolders(a, b Status) bool {
	return a.State == b.State && slices.EqualFunc(a.Holders, b.Holders, func(x, y Holder) bool {
		x.Left, y.Left = 0, 0
		return x == y
	})
}

// List returns the status of every name that this package holds on the nodes,
// sorted by name. It scans all their keys, so it is for operators and not for
// hot paths. It changes no lock.
func (l *Locker) List(ctx context.Context) ([]Status, error) {
	names, err := l.scan(ctx)
	if err != nil {
		return nil, err
	}
	all := make([]Status, len(names))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(256)
	for i, name := range names {
		group.Go(func() (err error) {
			all[i], err = l.Inspect(ctx, name)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(all, func(s Status) bool { return s.State == StateFree }), nil
}

// scan returns the names on a majority's worth of nodes, which must include
// every name that is held.
func (l *Locker) scan(ctx context.Context) ([]string, error) {
	if err := l.interrupted(ctx); err != nil {
		return nil, withContext(err, nil)
	}
	replies := l.probe(ctx, untilHealthy)
	found := make([][]string, len(l.nodes))
	var group errgroup.Group
	for i, n := range l.nodes {
		if replies[i].Outcome == node.OK {
			group.Go(func() (err error) {
				if found[i], err = n.Names(ctx); err != nil {
					replies[i] = node.Failure(err)
				}
				return nil
			})
		}
	}
	_ = group.Wait() // the errors are in replies
	if voters(replies) < majority(len(replies)) {
		return nil, withContext(ctx.Err(), l.refusal(ErrNoQuorum, "", replies))
	}
	names := slices.DeleteFunc(slices.Concat(found...), func(name string) bool { return checkName(name) != nil })
	slices.Sort(names)
	return slices.Compact(names), nil
}

// Revoke ends the leases that hold name now, and returns their holders. Each
// learns of it by its next renewal, as [ErrRevoked], and cannot come back. The
// name stays held until they have released it or their TTL has passed, so that
// no successor runs beside them. Another program's key is an error.
func (l *Locker) Revoke(ctx context.Context, name string) ([]Holder, error) {
	views, err := l.view(ctx, name, node.Spec{}, untilViewed)
	if err != nil {
		return nil, err
	}
	s, err := l.status(name, views)
	if err != nil {
		return nil, withContext(ctx.Err(), err)
	}
	if s.State == StateHeld && s.Holders[0].Foreign {
		return nil, invalidf("the key %.200q is another program's, and cannot be revoked from here", name)
	}

	var revoked []Holder
	var rounds []*round
	c, now := takeCensus(views), l.clock.Now()
	unseen := len(views) - c[node.OK]
	for _, seen := range sightings(views) {
		// With the nodes that cannot tell, it may have a majority.
		if first := seen.records[0]; !first.Foreign && seen.voters+unseen >= majority(len(views)) {
			spec := node.Spec{Verb: node.Revoke, TTL: outlasting(l.cfg.maxTTL)}
			r := l.newRound(spec, []node.Key{node.NewKey(name)}, first.Owner, now, untilMajority)
			l.send(r)
			holder := seen.holder(majority(len(views)))
			holder.Revoked = true
			revoked, rounds = append(revoked, holder), append(rounds, r)
		}
	}
	for _, r := range rounds {
		if acks := l.await(ctx, r, voteTimeout); takeCensus(acks)[node.OK] < majority(len(acks)) {
			return nil, withContext(ctx.Err(), l.refusal(ErrNoQuorum, name, acks))
		}
	}
	return revoked, nil
}
