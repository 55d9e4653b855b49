package node

import (
	"hash/crc32"
	"math"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
	"unsafe"
)

// A Verb names an operation of the script.
type Verb string

// The operations on a lease.
const (
	Acquire Verb = "acquire" // Value is the holder without its token
	Confirm Verb = "confirm"
	Renew   Verb = "renew"
	Plant   Verb = "plant"
	Release Verb = "release" // with a TTL, the holder stays for that long
	Leave   Verb = "leave"   // takes Ticket out of the queue
	Revoke  Verb = "revoke"  // Value is the owner
	Inspect Verb = "inspect"
)

// The operations on the node itself. They take no names, and always come with
// a full check of the node.
const (
	Probe    Verb = "probe"    // with a Life, enrols Value as a roster
	Withdraw Verb = "withdraw" // takes that roster back
	Rights   Verb = "rights"
	Found    Verb = "found"
	Retime   Verb = "retime"
)

// Shared is the Limit of a reader. That of an exclusive holder is zero.
const Shared = -1

// MaxNodes is the number of nodes that one Op can be sent to.
const MaxNodes = 32

// A Set holds the indexes of nodes.
type Set uint32

// With returns s with node added.
func (s Set) With(node int) Set { return s | 1<<node }

func (s Set) has(node int) bool { return s&(1<<node) != 0 }

const counters = 16384

// A Key is a name and the counter that its tokens come from.
type Key struct {
	Name    string
	counter [5]byte // its field in the hash of counters
}

// NewKey picks the name's counter.
func NewKey(name string) Key {
	key := Key{Name: name}
	for i, n := len(key.counter)-1, Counter(name); i >= 0; i, n = i-1, n/10 {
		key.counter[i] = '0' + byte(n%10)
	}
	return key
}

// Field returns the field of the key's counter in a node's hash.
func (k Key) Field() string { return string(k.counter[:]) }

const slotPrefix = Reserved + "slot:"

// SlotName is the name in the fence of a semaphore's slot. Nobody can lock it
// directly, so its tokens all come from the semaphore's counter.
func SlotName(name string, slot int) string { return slotPrefix + strconv.Itoa(slot) + ":" + name }

// Counter returns the counter that the tokens of a fence's name come from.
// The choice is part of the stored format.
func Counter(name string) int {
	if slot, ok := strings.CutPrefix(name, slotPrefix); ok {
		_, name, _ = strings.Cut(slot, ":")
	}
	bytes := unsafe.Slice(unsafe.StringData(name), len(name)) // only read
	return int(crc32.ChecksumIEEE(bytes) % counters)
}

// A Spec is the part of an operation that many have in common.
type Spec struct {
	Verb   Verb
	TTL    time.Duration
	Limit  int // zero, Shared, or the size of a semaphore
	Slot   int
	Life   time.Duration // how long the node keeps Ticket; zero leaves nothing behind
	Ticket string
	Gone   string // an owner that is known to have released
}

// A Sink hears each node's reply to an Op, once. It must not block.
type Sink interface {
	Hear(node int, reply Reply)
}

// An Op is one operation, shared by all the nodes that it is sent to.
type Op struct {
	Keys      []Key
	Value     string
	Start     time.Time // when it was made
	Deadline  time.Time // it is not sent after this
	Undoes    *Op       // the only operation that a Release has to undo, if known
	Aborts    bool      // a Release of an attempt that failed, which has no token to pass on
	Sink      Sink      // may be nil
	Unhurried Set       // the nodes where it may wait up to RideWait for company

	verb     Verb
	spec     string
	trustFor time.Duration // how old the node's latest check may be
	unsent   atomic.Uint32 // the nodes that will never run it
	refused  atomic.Uint32 // the nodes that ran it once, and said no
}

// SetSpec says what the operation does. Keys must be set.
func (op *Op) SetSpec(s Spec) {
	text := append(make([]byte, 0, 128), s.Verb...)
	number := func(n int64) { text = strconv.AppendInt(append(text, ' '), n, 10) }
	number(int64(len(op.Keys)))
	number(millis(s.TTL))
	if s != (Spec{Verb: s.Verb, TTL: s.TTL}) {
		number(int64(s.Limit))
		number(int64(s.Slot))
		number(millis(s.Life))
		text = append(append(text, ' '), s.Ticket...)
		text = append(append(text, ' '), s.Gone...)
	}
	op.verb, op.spec, op.trustFor = s.Verb, string(text), s.trustFor(len(op.Keys))
}

func (s Spec) trustFor(names int) time.Duration {
	switch {
	case names == 0:
		return math.MinInt64
	case s.Verb == Release: // it needs no vote
		return math.MaxInt64
	case s.Verb == Leave:
		return checkEvery / 2 // nobody waits for it, so it may spare the next handover a check
	}
	return checkEvery
}

// millis rounds up: a node must never keep less than the client counts on.
func millis(d time.Duration) int64 { return int64((d + time.Millisecond - 1) / time.Millisecond) }

func (op *Op) hear(node int, reply Reply) {
	if op.Sink != nil {
		op.Sink.Hear(node, reply)
	}
}

// repeat returns an operation that does the same, and that nobody hears of:
// op's caller has been told that it failed.
func (op *Op) repeat() *Op {
	return &Op{Keys: op.Keys, Value: op.Value, Deadline: op.Deadline, verb: op.verb, spec: op.spec, trustFor: op.trustFor}
}

func (op *Op) markUnsent(node int) { op.unsent.Or(1 << node) }

// needless reports that the node is known to have nothing for op to undo.
func (op *Op) needless(node int) bool {
	return op.Undoes != nil && (Set(op.Undoes.unsent.Load()).has(node) || op.Aborts && Set(op.Undoes.refused.Load()).has(node))
}
