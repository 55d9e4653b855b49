package wire

import (
	"bytes"
	"strconv"
	"time"
)

// A Verb names an operation of the script. The Lua function of the same name
// says what it takes and returns.
type Verb string

// The operations on a lock.
const (
	Acquire Verb = "acquire"
	Confirm Verb = "confirm"
	Renew   Verb = "renew"
	Plant   Verb = "plant"
	Release Verb = "release"
	Resume  Verb = "resume"
	Restore Verb = "restore"
	Revoke  Verb = "revoke"
	Inspect Verb = "inspect"

	Leave     Verb = "leave"
	Heartbeat Verb = "heartbeat"
	CatchUp   Verb = "catchUp"
)

// The operations on the node itself.
const (
	Probe    Verb = "probe"
	Withdraw Verb = "withdraw"
	Rights   Verb = "rights"
	Found    Verb = "found"
	Retime   Verb = "retime"
	Lift     Verb = "lift"
	Sweep    Verb = "sweep"

	Scan          Verb = "scan"
	Claim         Verb = "claim"
	Trim          Verb = "trim"
	Import        Verb = "import"
	ImportRevoked Verb = "importRevoked"
	Copied        Verb = "copied"
)

// Holds reports whether the verb writes an entry for a holder.
func (v Verb) Holds() bool {
	return v == Acquire || v == Renew || v == Confirm || v == Plant || v == Resume
}

// Votes reports whether replies to the verb are counted towards a majority
// that safety or a status rests on.
func (v Verb) Votes() bool { return v.Holds() || v == Inspect || v == Revoke || v == Scan }

// Undoes reports whether the verb takes an entry back, and so must be sent
// until it has arrived.
func (v Verb) Undoes() bool { return v == Release || v == Restore }

// Tidies reports whether the verb is worth sending while the client closes.
func (v Verb) Tidies() bool { return v.Undoes() || v == Leave || v == Withdraw || v == Sweep }

// Urgent reports whether the verb goes ahead of a backlog.
func (v Verb) Urgent() bool { return v == Renew || v == Confirm || v == Heartbeat || v == Probe }

// What a Sweep may reply in place of a token.
const (
	SweepOn      = 1 // there is more to remove
	SweepCrowded = 2 // other clients have just swept
)

// Shared is the Limit of a reader. That of an exclusive holder is zero.
const Shared = -1

// A Spec is the part of an operation that many have in common.
type Spec struct {
	Verb   Verb
	TTL    time.Duration
	Limit  int // zero, Shared, or the size of a semaphore or of a Scan's page
	Slot   int
	Life   time.Duration // of the Ticket or roster; for a renewal, any life marks the entry as long
	Yields bool          // a set keeps its Ticket only for the name that it is refused
	Ticket string        // for the operations on a marker, its id
	Gone   string        // an owner that has released or was resumed
}

// An Op is one operation.
type Op struct {
	Verb  Verb
	Keys  []Key
	Value string

	spec string
}

// Weight is roughly what the operation costs a node, where taking one free name counts as 1.
func (op *Op) Weight() int {
	if op.Verb == Import {
		return 8
	}
	return max(1, len(op.Keys))
}

// Op returns the operation that applies the spec to some names.
func (s Spec) Op(keys []Key, value string) Op {
	text := append(make([]byte, 0, 128), s.Verb...)
	number := func(n int64) { text = strconv.AppendInt(append(text, ' '), n, 10) }
	number(int64(len(keys)))
	number(millis(s.TTL))
	if s != (Spec{Verb: s.Verb, TTL: s.TTL}) {
		number(int64(s.Limit))
		number(int64(s.Slot))
		number(millis(s.Life))
		if s.Yields {
			number(1)
		} else {
			number(0)
		}
		text = append(append(text, ' '), s.Ticket...)
		text = append(append(text, ' '), s.Gone...)
	}
	return Op{Verb: s.Verb, Keys: keys, Value: value, spec: string(text)}
}

// AppendMissed adds a lease's token for each of its counters to a list for CatchUpOp.
func AppendMissed(missed []byte, keys []Key, token int64) []byte {
	for _, key := range keys {
		missed = append(strconv.AppendInt(append(missed, key.field[:]...), token, 10), ' ')
	}
	return missed
}

// CatchUpOp returns the operation for as much of a list as one batch should take, and the rest.
func CatchUpOp(missed []byte) (op Op, rest []byte) {
	const most = 12 << 10 // bytes, or about 500 tokens
	size := bytes.LastIndexByte(missed[:min(len(missed), most)], ' ') + 1
	return Spec{Verb: CatchUp}.Op(nil, string(missed[:size])), append(missed[:0], missed[size:]...)
}

// millis rounds up: a node must never keep less than the client counts on.
func millis(d time.Duration) int64 { return int64((d + time.Millisecond - 1) / time.Millisecond) }
