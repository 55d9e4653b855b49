package wait

import (
	"errors"
	"slices"
	"time"

	"github.com/redlock/redlock/internal/errs"
	"github.com/redlock/redlock/internal/node"
	"github.com/redlock/redlock/internal/vote"
	"github.com/redlock/redlock/internal/wire"
)

// A Kind is how an attempt ended.
type Kind uint8

// The kinds of Result.
const (
	Hopeless Kind = iota // waiting will not help
	NoQuorum
	Held    // the name really is held or queued for
	Unclear // the vote was split, or a step after it failed
	Won
)

// A Result is how an attempt ended. One that did not win is a miss.
type Result struct {
	Kind    Kind
	Err     error        // of a miss
	Votes   []wire.Reply // may be nil
	Granted node.Mask    // the nodes known to have granted a win
	Slot    int          // where a semaphore's next search should start
	Crowded bool         // it had no quorum while other callers in this process were waiting for their turn
	HasRoom bool         // a majority granted, but not the same slot

	rival      string
	lastTicket int64         // the end of the queue
	rank       int           // the caller's own place there
	expiry     time.Duration // when the first entry in the way runs out; zero if unknown
	signalled  bool          // the rival will send a wake-up
}

// ReadRefusals says why an attempt has no majority. The Err of its result is
// only the reason, one of package errs. Once is set for a caller that does not wait.
func ReadRefusals(votes []wire.Reply, claim Claim, limit int, once bool) Result {
	m := Result{Kind: Unclear, Err: errs.ErrHeld, Votes: votes, Slot: nextSlot(votes, claim.Slot, limit)}
	for _, r := range votes {
		if r.Outcome != wire.Held {
			continue
		}
		m.lastTicket, m.rank = max(m.lastTicket, r.Detail.LastTicket), max(m.rank, r.Detail.Rank)
		if left := r.Detail.Left; left > 0 && (m.expiry == 0 || left < m.expiry) {
			m.expiry = left
		}
	}
	var oneRival vote.Verdict
	oneRival, m.rival = vote.Tally(votes, vote.Rival)
	grants := vote.Count(votes, wire.OK)
	m.signalled = m.rival == "" && grants == 0 || wire.IsOwner(m.rival) || wire.IsTicket(m.rival)
	m.HasRoom = vote.On(votes, vote.Agreed) == vote.Won

	switch {
	case vote.On(votes, func(r wire.Reply) bool { return !errors.Is(r.Err(), wire.ErrDenied) }) == vote.Lost:
		m.Kind, m.Err = Hopeless, errs.ErrDenied
	case vote.On(votes, func(r wire.Reply) bool { return r.Outcome != wire.Conflict }) == vote.Lost,
		vote.Count(votes, wire.Conflict) > 0 && vote.Count(votes, wire.Held) == 0:
		m.Kind, m.Err = Hopeless, errs.ErrInvalid
	case vote.On(votes, vote.Answered) != vote.Won:
		m.Kind, m.Err = NoQuorum, errs.ErrNoQuorum
	case oneRival == vote.Won:
		m.Kind = Held
	case grants == 0 && (claim.Ticket == "" || !once):
		// Whoever got a share of a split vote goes on, with a ticket. A try
		// that has one must see the split through, or all might give up.
		m.Kind = Held
	}
	return m
}

// nextSlot returns where to search a semaphore after the nodes, searching from
// start, picked different slots. It skips no slot that is free on a majority.
func nextSlot(votes []wire.Reply, start, slots int) int {
	var distances []int
	for _, r := range votes {
		if slot, ok := vote.Slot(r); ok && slots > 0 {
			distances = append(distances, (slot-start+slots)%slots)
		}
	}
	if len(distances) == 0 {
		return start
	}
	slices.Sort(distances)
	return (start + distances[min(vote.Majority(len(votes)), len(distances))-1]) % slots
}
