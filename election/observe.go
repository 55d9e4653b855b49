package election

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/redlock/redlock"
)

// ErrNoLeader means that a majority of the nodes answered, and that they agree
// on no term. An outage is [redlock.ErrNoQuorum] instead.
var ErrNoLeader = errors.New("redlock: no leader")

// A Leader is the winner of a term, as others see it.
type Leader struct {
	Value string        // what it campaigned with
	Term  redlock.Token // the token of its fence
}

// Leader reads the present leader from a majority of the nodes. The answer is
// out of date as soon as it is given: use it to find the leader, and never to
// decide that you are the leader.
func (e *Election) Leader(ctx context.Context) (Leader, error) {
	return leaderOf(e.locker.Inspect(ctx, e.name))
}

// Observe yields the present leader and then each change, until ctx ends or the
// loop is left. It runs on the caller's goroutine, so a slow observer holds up
// nobody and only misses some terms.
//
// [ErrNoLeader] and [redlock.ErrNoQuorum] are yielded once each time they come
// about, and the loop goes on; any other error is the last. Terms never fall,
// and one is repeated only after such an error. The end of ctx is not yielded.
func (e *Election) Observe(ctx context.Context) iter.Seq2[Leader, error] {
	return func(yield func(Leader, error) bool) {
		var seen observer
		for status, err := range e.locker.Watch(ctx, e.name) {
			leader, err := leaderOf(status, err)
			if err == nil && leader.Term < seen.highest {
				leader, err = Leader{}, ErrNoLeader
			}
			if seen.isNews(leader, err) && !yield(leader, err) {
				return
			}
		}
	}
}

// An observer remembers what one loop has been told.
type observer struct {
	highest redlock.Token
	leader  Leader
	vacant  bool
}

func (o *observer) isNews(leader Leader, err error) bool {
	vacant := errors.Is(err, ErrNoLeader)
	repeat := vacant && o.vacant || err == nil && leader == o.leader
	*o = observer{max(o.highest, leader.Term), leader, vacant}
	return !repeat
}

func leaderOf(s redlock.Status, err error) (Leader, error) {
	if err != nil {
		return Leader{}, err
	}
	if s.State != redlock.StateHeld {
		return Leader{}, ErrNoLeader
	}
	holder := s.Holders[0]
	switch {
	case holder.Foreign || s.Kind != redlock.KindExclusive:
		return Leader{}, fmt.Errorf("%w: %.200q is in use for something else; give the election a name of its own", ErrNoLeader, s.Name)
	case holder.Token == 0, holder.Revoked: // not yet in office, or no longer
		return Leader{}, ErrNoLeader
	}
	return Leader{holder.Label, holder.Token}, nil
}
