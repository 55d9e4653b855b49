package node

import (
	"errors"
	"fmt"
	"time"
)

// An Outcome is the gist of a node's reply.
type Outcome uint8

// The outcomes. The zero value is a node that has not answered.
const (
	Pending  Outcome = iota
	OK               // done, by a voting node where that matters
	Carried          // done by a quarantined node
	Held             // someone else has the name, or is ahead in the queue
	Absent           // the node does not have the lease
	Revoked          // the owner may not go on
	Conflict         // the key can never be locked as it is; see Err
	Failed           // see Err; the operation may have run all the same
)

// A Reply is one node's answer to one Op.
type Reply struct {
	Outcome Outcome
	Slot    int32
	Token   int64
	Detail  *Detail // set unless the reply is a plain OK or code
}

// A Detail holds what the rarer replies carry.
type Detail struct {
	Err error

	// From a refused Acquire.
	Rival      string        // the same on all nodes for one holder or ticket; empty for a full semaphore
	Left       time.Duration // until the rival's key expires, if known
	LastTicket int64

	// From Inspect.
	Limit   int
	Waiters int
	Holders []Holder

	// From Probe and Rights.
	State   State
	Info    Info
	Rosters []string
	Denied  []string
}

// Err returns why the node did not vote, or nil.
func (r Reply) Err() error {
	if r.Detail == nil {
		return nil
	}
	return r.Detail.Err
}

// Failure returns the reply of a node that could not do what was asked.
func Failure(err error) Reply { return Reply{Outcome: Failed, Detail: &Detail{Err: err}} }

var errGarbled = errors.New("the reply is not in the expected form")

// The codes of lua/lease.lua.
const (
	codeNoVote  = -1
	codeCarried = -2
	codeAbsent  = -3
	codeTaken   = -4
	codeRevoked = -5
)

// decode reads one operation's reply. The state is nil unless the batch
// checked the node, and standing says why the node does not vote.
func decode(raw any, state *State, standing error) Reply {
	if n, ok := raw.(int64); ok {
		return decodeCode(n, standing)
	}
	f, _ := raw.([]any)
	switch at[string](f, 0) {
	case "slot":
		return Reply{Outcome: OK, Token: at[int64](f, 1), Slot: int32(at[int64](f, 2))}
	case "held":
		return Reply{Outcome: Held, Detail: &Detail{Rival: at[string](f, 1), Left: millisAt(f, 2), LastTicket: at[int64](f, 3)}}
	case "conflict":
		return Reply{Outcome: Conflict, Detail: &Detail{Err: conflict(at[string](f, 1), at[string](f, 2))}}
	case "view":
		return decodeView(f, standing)
	case "probe":
		if state == nil {
			break
		}
		return Reply{Outcome: OK, Detail: &Detail{Err: standing, State: *state, Rosters: texts(f, 1), Info: Info(at[string](f, 2))}}
	case "rights":
		return Reply{Outcome: OK, Detail: &Detail{Denied: texts(f, 1)}}
	case "error":
		return Failure(explain(errors.New(at[string](f, 1))))
	}
	return Failure(errGarbled)
}

func decodeCode(code int64, standing error) Reply {
	switch {
	case code >= 0:
		return Reply{Outcome: OK, Token: code}
	case code == codeNoVote && standing != nil:
		return Failure(standing)
	case code == codeCarried:
		return Reply{Outcome: Carried}
	case code == codeAbsent:
		return Reply{Outcome: Absent}
	case code == codeTaken:
		return Reply{Outcome: Held, Detail: &Detail{}}
	case code == codeRevoked:
		return Reply{Outcome: Revoked}
	}
	return Failure(errGarbled)
}

func decodeView(f []any, standing error) Reply {
	view := &Detail{Err: standing, Limit: int(at[int64](f, 1)), Waiters: int(at[int64](f, 2))}
	for _, raw := range at[[]any](f, 3) {
		fields, _ := raw.([]any)
		h := parseHolder(at[string](fields, 0))
		h.Slot, h.Left, h.Revoked = int(at[int64](fields, 1)), millisAt(fields, 2), at[int64](fields, 3) == 1
		view.Holders = append(view.Holders, h)
	}
	if standing != nil {
		return Reply{Outcome: Carried, Detail: view}
	}
	return Reply{Outcome: OK, Detail: view}
}

func conflict(what, name string) error {
	switch what {
	case "type":
		return fmt.Errorf("the key %q holds data of another type; lock another name", name)
	case "ttl":
		return fmt.Errorf("the key %q holds a value that never expires; lock another name", name)
	}
	return fmt.Errorf("%q is in use as a semaphore of %s slots; give all its clients the same limit", name, what)
}

// at returns a field of a reply, or the zero value if there is no such field.
func at[T any](fields []any, i int) (v T) {
	if i < len(fields) {
		v, _ = fields[i].(T)
	}
	return v
}

func millisAt(fields []any, i int) time.Duration {
	return time.Duration(at[int64](fields, i)) * time.Millisecond
}

func texts(fields []any, i int) []string {
	list := at[[]any](fields, i)
	out := make([]string, len(list))
	for j := range list {
		out[j] = at[string](list, j)
	}
	return out
}
