package wire

import (
	"errors"
	"fmt"
	"slices"
)

// MaxOps is the most operations that a batch can have: its plan has a byte for each one's spec.
const MaxOps = 256

// A Batch builds the command that runs some operations; lua/batch.lua has its
// layout. It can be used again once its command has returned.
type Batch struct {
	Admission string // the stamp that the client trusts, or a CheckRequest
	Epoch     int64  // how many batches the client has given up on

	keyspace       *Keyspace
	epochField     string
	ops            []*Op
	args, specs    []any
	counters, plan []byte
	repeats        []byte
	names          []string
}

// NewBatch returns an empty batch of a client.
func (k *Keyspace) NewBatch(client string) *Batch {
	return &Batch{keyspace: k, epochField: "~e" + client}
}

// Reset empties the batch.
func (b *Batch) Reset() {
	clear(b.ops)
	clear(b.args)
	clear(b.specs)
	clear(b.names)
	b.ops = b.ops[:0]
}

// Add appends an operation.
func (b *Batch) Add(op *Op) { b.ops = append(b.ops, op) }

// Command returns the command, which brings the script along if load is set.
// Strings go in as pointers, which saves an allocation for each.
func (b *Batch) Command(script Script, load bool) []any {
	b.counters, b.plan, b.specs = b.counters[:0], b.plan[:0], b.specs[:0]
	keyCount := 1
	for _, op := range b.ops {
		b.plan = append(b.plan, byte(b.specIndex(op)))
		for i := range op.Keys {
			b.counters = append(b.counters, op.Keys[i].field[:]...)
		}
		if b.keyspace.HasPlainKeys() {
			keyCount += len(op.Keys)
		}
	}
	b.findRepeats()

	b.args = append(b.args[:0], "evalsha", script.hash, keyCount, &b.keyspace.Ledger)
	if load {
		b.args[0], b.args[1] = "eval", script.text()
	}
	for _, op := range b.ops {
		for i := range op.Keys {
			b.args = append(b.args, &op.Keys[i].Name)
		}
	}
	for _, op := range b.ops {
		b.args = append(b.args, &op.Value)
	}
	b.args = append(b.args, b.specs...)
	b.args = append(b.args, b.repeats, b.plan, b.counters, b.Epoch, &b.epochField, &b.Admission)
	return b.args
}

// findRepeats lists the names that come more than once, which spares the script a search.
func (b *Batch) findRepeats() {
	if b.repeats = b.repeats[:0]; len(b.ops) < 2 {
		return // an operation's own names differ
	}
	var used [Counters / 8]byte // a name can have come before only if its counter has
	b.names = b.names[:0]
	for _, op := range b.ops {
		for _, key := range op.Keys {
			if at, bit := key.counter/8, byte(1)<<(key.counter%8); used[at]&bit == 0 {
				used[at] |= bit
			} else if first := slices.Index(b.names, key.Name); first >= 0 {
				b.repeats = fmt.Appendf(b.repeats, "%d=%d ", len(b.names)+1, first+1)
			}
			b.names = append(b.names, key.Name)
		}
	}
}

// specIndex shares a spec with one of the latest few, which the script then parses only once.
func (b *Batch) specIndex(op *Op) int {
	recent := max(0, len(b.specs)-8)
	if i := slices.IndexFunc(b.specs[recent:], func(spec any) bool { return *spec.(*string) == op.spec }); i >= 0 {
		return recent + i
	}
	b.specs = append(b.specs, &op.spec)
	return len(b.specs) - 1
}

// Why a batch ran none of its operations.
var (
	ErrStale = errors.New("its marker has changed")
	ErrLate  = errors.New("a later batch came first")
)

// A Result is a node's answer to a batch.
type Result struct {
	Check   *Check // nil if the batch trusted the marker
	Replies []any  // one for each operation, for Decode
}

// Result splits the script's reply.
func (b *Batch) Result(raw any, settings *Settings) (Result, error) {
	switch raw := raw.(type) {
	case int64:
		if len(b.ops) == 1 {
			return Result{Replies: []any{raw}}, nil
		}
	case string:
		if raw == "late" {
			return Result{}, ErrLate
		}
		return Result{}, ErrStale
	case []any:
		if len(raw) == 1+len(b.ops) {
			result := Result{Replies: raw[1:]}
			if fields, checked := raw[0].([]any); checked {
				result.Check = decodeCheck(fields, settings)
			}
			return result, nil
		}
	}
	return Result{}, errGarbled
}
