package redlock

import (
	"cmp"
	"slices"
	"time"

	"github.com/redlock/redlock/internal/node"
)

// A State is the nodes' verdict on a name.
type State string

// The states.
const (
	StateFree     State = "free"
	StateHeld     State = "held"
	StateSplit    State = "split" // neither free nor one holder's on a majority, as during a handover
	StateNoQuorum State = "no quorum"
)

// A Kind is the way in which a name is held.
type Kind string

// The kinds of lock.
const (
	KindExclusive Kind = "exclusive"
	KindShared    Kind = "shared"
	KindSemaphore Kind = "semaphore"
)

// A Status is what the nodes say of a name.
type Status struct {
	Name    string
	State   State
	Kind    Kind     // empty unless held
	Limit   int      // a semaphore's number of slots
	Holders []Holder // those that a majority knows, oldest first
	Waiters int      // places in the queue; the waiters of one Locker share one
	Nodes   []NodeView
}

// A Holder describes a lease to others.
type Holder struct {
	Label   string
	Since   time.Time // by the holder's clock
	Token   Token     // zero if shared, or while the nodes that answer disagree on it
	Slot    int
	Left    time.Duration // until it expires, unless renewed; negative if never
	Revoked bool
	Foreign bool // the key is another program's, and only Left is known
}

// A NodeView is one node's part of a [Status].
type NodeView struct {
	NodeOutcome
	Holders []Holder
	Waiters int
}

// A sighting is all that the nodes know of one holder.
type sighting struct {
	limit   int
	records []node.Holder
	voters  int // the records that are from voting nodes
}

func publicHolder(h node.Holder) Holder {
	return Holder{Label: h.Label, Since: h.Since, Token: Token(h.Token), Slot: h.Slot, Left: h.Left, Revoked: h.Revoked, Foreign: h.Foreign}
}

func answered(r node.Reply) bool { return r.Outcome == node.OK || r.Outcome == node.Carried }

// sightings groups the nodes' records by owner and slot, oldest first.
func sightings(views []node.Reply) []*sighting {
	type seat struct {
		owner string
		slot  int
	}
	var all []*sighting
	bySeat := map[seat]*sighting{}
	for _, r := range views {
		if !answered(r) {
			continue
		}
		for _, h := range r.Detail.Holders {
			s := bySeat[seat{h.Owner, h.Slot}]
			if s == nil {
				s = &sighting{limit: r.Detail.Limit}
				bySeat[seat{h.Owner, h.Slot}], all = s, append(all, s)
			}
			if s.records = append(s.records, h); r.Outcome == node.OK {
				s.voters++
			}
		}
	}
	slices.SortFunc(all, func(a, b *sighting) int {
		return cmp.Or(a.records[0].Since.Compare(b.records[0].Since), cmp.Compare(a.records[0].Owner, b.records[0].Owner))
	})
	return all
}

// holder merges the records, of which need make a majority.
func (s *sighting) holder(need int) Holder {
	slices.SortFunc(s.records, func(a, b node.Holder) int { return cmp.Compare(b.Left, a.Left) })
	h := publicHolder(s.records[min(need, len(s.records))-1]) // it loses its majority with this one
	h.Token = 0
	tokens := map[int64]int{}
	for _, record := range s.records {
		h.Revoked = h.Revoked || record.Revoked
		if tokens[record.Token]++; tokens[record.Token] >= need {
			h.Token = Token(record.Token)
		}
	}
	return h
}

// verdictOn reads the nodes' views. A quarantined node is believed about a
// holder, which it may be carrying, but not about the lack of one.
func verdictOn(views []node.Reply) (s Status) {
	need, empty := majority(len(views)), 0
	for _, r := range views {
		if answered(r) {
			s.Waiters = max(s.Waiters, r.Detail.Waiters)
		}
		if r.Outcome == node.OK && len(r.Detail.Holders) == 0 {
			empty++
		}
	}
	for _, seen := range sightings(views) {
		if len(seen.records) >= need {
			s.Holders = append(s.Holders, seen.holder(need))
			s.Kind, s.Limit = kindOf(seen.limit), max(0, seen.limit)
		}
	}
	switch {
	case len(s.Holders) > 0:
		s.State = StateHeld
	case empty >= need:
		s.State = StateFree
	case takeCensus(views)[node.OK] >= need:
		s.State = StateSplit
	default:
		s.State = StateNoQuorum
	}
	return s
}

func kindOf(limit int) Kind {
	switch limit {
	case 0:
		return KindExclusive
	case node.Shared:
		return KindShared
	}
	return KindSemaphore
}

// settled reports that s shows no handover under way: the name is free, or held
// under tokens that a majority shares.
func (s Status) settled() bool {
	return s.State == StateFree || s.State == StateHeld &&
		!slices.ContainsFunc(s.Holders, func(h Holder) bool { return h.Token == 0 && !h.Foreign && s.Kind != KindShared })
}

func (q *quorum) status(name string, views []node.Reply) (Status, error) {
	s := verdictOn(views)
	s.Name = name
	for i, r := range views {
		view := NodeView{NodeOutcome: outcomeOf(q.addrs[i], r)}
		if answered(r) {
			view.Waiters = r.Detail.Waiters
			for _, h := range r.Detail.Holders {
				view.Holders = append(view.Holders, publicHolder(h))
			}
		}
		s.Nodes = append(s.Nodes, view)
	}
	if s.State == StateNoQuorum {
		return s, q.refusal(ErrNoQuorum, name, views)
	}
	return s, nil
}
