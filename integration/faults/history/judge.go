package history

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"sort"

	"github.com/anishathalye/porcupine"

	"github.com/redlock/redlock"
)

// A step is what a lease does to one name, or to one slot of a semaphore.
type step struct {
	name         string
	enter, leave bool
	room         int // how many may hold the name, if all give this same number
	fenced       bool
	token        redlock.Token
}

type state struct {
	holders, room int
	token         redlock.Token // the highest so far
}

// fencedLock is a fenced mutex, widened to names that have room for several holders.
func fencedLock() porcupine.Model {
	return porcupine.Model{
		Partition: func(steps []porcupine.Operation) [][]porcupine.Operation {
			byName := map[string][]porcupine.Operation{}
			for _, op := range steps {
				name := op.Input.(step).name
				byName[name] = append(byName[name], op)
			}
			return slices.Collect(maps.Values(byName))
		},
		Init: func() any { return state{} },
		Step: func(before, input, _ any) (bool, any) { return before.(state).after(input.(step)) },
	}
}

func (s state) after(next step) (allowed bool, _ state) {
	if next.enter {
		if s.holders > 0 && (s.room != next.room || s.holders >= s.room) || next.fenced && next.token <= s.token {
			return false, s
		}
		s = state{s.holders + 1, next.room, max(s.token, next.token)}
	}
	if next.leave {
		if s.holders--; s.holders == 0 {
			s.room = 0
		}
	}
	return true, s
}

func (l Lease) steps() (steps []step) {
	for _, name := range l.Names {
		switch l.Kind {
		case Shared:
			steps = append(steps, step{name: name, room: math.MaxInt})
		case Semaphore:
			steps = append(steps, step{name: name, room: l.Limit},
				step{name: fmt.Sprint(name, "\x00", l.Slot), room: 1, fenced: true, token: l.Token})
		default:
			steps = append(steps, step{name: name, room: 1, fenced: l.Kind != Foreign, token: l.Token})
		}
	}
	return steps
}

func legal(leases []Lease) bool {
	var ops []porcupine.Operation
	for _, l := range leases {
		called, granted, until := l.Called.UnixNano(), l.Granted.UnixNano(), l.Until.UnixNano()
		for _, entry := range l.steps() {
			// A holder that was paused on its way out of Acquire finds the lease over already.
			entry.enter, entry.leave = true, until <= granted
			ops = append(ops, porcupine.Operation{Input: entry, Call: called, Return: granted})
			if !entry.leave {
				ops = append(ops, porcupine.Operation{Input: step{name: entry.name, leave: true}, Call: until, Return: until})
			}
		}
	}
	return len(ops) == 0 || porcupine.CheckOperations(fencedLock(), ops)
}

// Conflict returns a few leases that cannot all have been granted, or nil if the history is legal:
//
//   - an exclusive lease overlaps no other on any of its names, and its token is above all before it on each;
//   - shared leases overlap only each other;
//   - a semaphore has at most Limit holders, and each slot is an exclusive name.
func Conflict(leases []Lease) (culprits []Lease) {
	if legal(leases) {
		return nil
	}
	// Any part of a legal history is legal, so bisection finds each culprit, the latest first.
	for legal(culprits) {
		i := sort.Search(len(leases), func(i int) bool { return !legal(slices.Concat(leases[:i+1], culprits)) })
		culprits, leases = slices.Insert(culprits, 0, leases[i]), leases[:i]
	}
	return culprits
}

// MostAtOnce returns the most leases of a kind that were held at one time.
// The leases must be in the order of their grants.
func MostAtOnce(leases []Lease, kind Kind) (most int) {
	var held []Lease
	for _, l := range leases {
		if l.Kind == kind {
			held = slices.DeleteFunc(append(held, l), func(h Lease) bool { return !h.Until.After(l.Granted) })
			most = max(most, len(held))
		}
	}
	return most
}
