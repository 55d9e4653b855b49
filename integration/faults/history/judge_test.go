package history

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redlock/redlock"
)

// held makes a lease of the space-separated names, whose holder has waited since time zero.
func held(kind Kind, names string, token redlock.Token, from, to int64) Lease {
	return Lease{
		Kind: kind, Names: strings.Fields(names), Token: token,
		Called: time.Unix(0, 0), Granted: time.Unix(from, 0), Until: time.Unix(to, 0),
	}
}

func seated(slot int, token redlock.Token, from, to int64) Lease {
	l := held(Semaphore, "pool", token, from, to)
	l.Limit, l.Slot = 2, slot
	return l
}

func calledAt(at int64, l Lease) Lease {
	l.Called = time.Unix(at, 0)
	return l
}

func TestJudgeAcceptsLegalHistories(t *testing.T) {
	for name, leases := range map[string][]Lease{
		"nothing":                {},
		"one after another":      {held(Exclusive, "a", 1, 1, 2), held(Foreign, "a", 0, 3, 4), held(Exclusive, "a", 5, 5, 6)},
		"other names":            {held(Several, "a b", 2, 1, 4), held(Exclusive, "c", 1, 2, 3)},
		"readers together":       {held(Shared, "a", 0, 1, 4), held(Shared, "a", 0, 2, 3), held(Exclusive, "a", 1, 5, 6)},
		"a full semaphore":       {seated(0, 2, 1, 6), seated(1, 1, 2, 3), seated(1, 3, 4, 5)},
		"paused within the call": {held(Exclusive, "a", 2, 2, 5), held(Exclusive, "a", 1, 3, 3)},
	} {
		if culprits := Conflict(leases); culprits != nil {
			t.Errorf("%s: the judge blames %v", name, culprits)
		}
	}
}

func TestJudgeNamesTheLeasesThatBreakEachRule(t *testing.T) {
	for name, guilty := range map[string][]Lease{
		"two holders":                {held(Exclusive, "a", 1, 1, 3), held(Exclusive, "a", 2, 2, 4)},
		"beside a foreign holder":    {held(Foreign, "a", 0, 1, 3), held(Exclusive, "a", 2, 2, 4)},
		"a falling token":            {held(Exclusive, "a", 2, 1, 2), held(Exclusive, "a", 1, 3, 4)},
		"a repeated token":           {held(Exclusive, "a", 1, 1, 2), held(Exclusive, "a", 1, 3, 4)},
		"no token":                   {held(Exclusive, "a", 0, 1, 2)},
		"a paused caller's token":    {held(Exclusive, "a", 2, 1, 2), calledAt(3, held(Exclusive, "a", 1, 4, 4))},
		"a writer beside a reader":   {held(Shared, "a", 0, 1, 3), held(Exclusive, "a", 1, 2, 4)},
		"a reader beside a writer":   {held(Exclusive, "a", 1, 1, 3), held(Shared, "a", 0, 2, 4)},
		"over the limit":             {seated(0, 1, 1, 6), seated(1, 2, 2, 5), seated(2, 3, 3, 4)},
		"one slot twice":             {seated(1, 1, 1, 3), seated(1, 2, 2, 4)},
		"a slot's falling token":     {seated(1, 2, 1, 2), seated(1, 1, 3, 4)},
		"one name of a set twice":    {held(Several, "a b", 1, 1, 3), held(Several, "c b", 2, 2, 4)},
		"a token falls for one name": {held(Exclusive, "b", 2, 1, 2), held(Several, "a b", 1, 3, 4)},
	} {
		innocent := []Lease{held(Exclusive, "z", 1, 0, 9)}
		culprits := Conflict(slices.Concat(innocent, guilty, []Lease{held(Exclusive, "z", 2, 10, 11)}))
		if !slices.EqualFunc(culprits, guilty, func(a, b Lease) bool { return a.String() == b.String() }) {
			t.Errorf("%s: the judge blames %v, want %v", name, culprits, guilty)
		}
	}
}

func TestMostAtOnceCountsOverlapsOfOneKind(t *testing.T) {
	leases := []Lease{held(Shared, "a", 0, 1, 3), held(Shared, "a", 0, 2, 6), seated(0, 1, 2, 9), held(Shared, "a", 0, 4, 5)}
	if got := MostAtOnce(leases, Shared); got != 2 {
		t.Errorf("got %d readers at once, want 2", got)
	}
}
