package wire_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/internal/redistest"
	"github.com/redlock/redlock/internal/wire"
)

// A voter is a real server that votes, on which a test runs batches of its own.
type voter struct {
	t *testing.T
	*redis.Client
	marker string
}

func newVoter(t *testing.T) voter {
	server := redistest.Run(t, redistest.Redis7, 1)[0]
	locker, err := redlock.Open(t.Context(), []string{server.Addr()}, redlock.WithNewNodes())
	if err != nil {
		t.Fatal(err)
	}
	defer locker.Close()
	if _, err := locker.Acquire(t.Context(), "held", redlock.WithoutRenewal()); err != nil {
		t.Fatal(err)
	}
	return voter{t, server.Client(), strings.Fields(server.Client().HGet(t.Context(), "redlock:ledger", "marker").Val())[1]}
}

// run sends one batch, and returns the reply to its last operation.
func (v voter) run(ops ...wire.Op) wire.Reply {
	keyspace := wire.NewKeyspace("", "", 0)
	batch := keyspace.NewBatch("cccccccccccc")
	batch.Admission = v.HGet(v.t.Context(), keyspace.Ledger, "stamp").Val()
	for i := range ops {
		batch.Add(&ops[i])
	}
	raw, err := v.Do(v.t.Context(), batch.Command(keyspace.Script(false), true)...).Result()
	result, failure := batch.Result(raw, &wire.Settings{})
	if err != nil || failure != nil {
		v.t.Fatal(err, failure)
	}
	return wire.Decode(result.Replies[len(ops)-1], nil)
}

// calls returns how often a command has run, which must be at least once.
func (v voter) calls(command string) int {
	stats := v.InfoMap(v.t.Context(), "commandstats").Item("Commandstats", "cmdstat_"+command)
	calls, _, _ := strings.Cut(strings.TrimPrefix(stats, "calls="), ",")
	n, err := strconv.Atoi(calls)
	if err != nil {
		v.t.Fatal(err)
	}
	return n
}

func TestSweepRestsWhileASetWaits(t *testing.T) {
	v, keys := newVoter(t), []wire.Key{wire.NewKey("held")}
	for i := range 40 {
		keys = append(keys, wire.NewKey(fmt.Sprint("free", i)))
	}
	wait := wire.Spec{Verb: wire.Acquire, TTL: time.Second, Life: time.Minute, Ticket: wire.Ticket(wire.Writer, 1, "12345678", "cccccccccccc")}
	beat := wire.Spec{Verb: wire.Heartbeat, Life: time.Minute}.Op(nil, "cccccccccccc")
	if reply := v.run(beat, wait.Op(keys, fmt.Sprintf("%022d1 label", 1))); reply.Outcome != wire.Held {
		t.Fatalf("the set got %+v", reply)
	}
	v.HDel(t.Context(), "redlock:ledger", "sweep")
	if reply := v.run(wire.Spec{Verb: wire.Sweep}.Op(nil, "")); reply.Outcome != wire.OK || reply.Token != 0 {
		t.Errorf("the sweep got %+v, want no call to go on", reply)
	}
}

func TestSweepLeavesNoLargeTableBehind(t *testing.T) {
	v, fields := newVoter(t), map[string]string{}
	for i := range 70_000 {
		fields[fmt.Sprint(":gone", i)] = fmt.Sprintf("%013dg%024d%022d1 label", 1, 0, i)
	}
	for counter := range 1000 {
		fields[fmt.Sprintf("%05d", counter)] = "1"
	}
	v.HSet(t.Context(), "redlock:ledger", fields)
	v.HDel(t.Context(), "redlock:ledger", "sweep")
	for more := true; more; {
		more = v.run(wire.Spec{Verb: wire.Sweep}.Op(nil, "")).Token == wire.SweepOn
	}
	if size, err := v.MemoryUsage(t.Context(), "redlock:ledger", 0).Result(); err != nil || size > 300_000 {
		t.Errorf("the ledger takes %d bytes (%v)", size, err)
	}
}

func TestNamesOfASetEachKeepTheirOwnHolderAndQueue(t *testing.T) {
	v := newVoter(t)
	var keys []wire.Key
	for i := range 100 {
		keys = append(keys, wire.NewKey(fmt.Sprint("name", i)))
	}
	holder := wire.NewGrant([wire.OwnerLen]byte([]byte(strings.Repeat("o", wire.OwnerLen))), time.Now(), "label")
	spec := wire.Spec{Verb: wire.Acquire, TTL: time.Minute}
	token := v.run(spec.Op(keys[:50], holder.Value(wire.Acquire))).Token
	waiter := spec
	waiter.Life, waiter.Ticket = time.Minute, wire.Ticket(wire.Writer, 1, "12345678", "cccccccccccc")
	if reply := v.run(waiter.Op(keys[25:], fmt.Sprintf("%022d1 label", 1))); reply.Outcome != wire.Held {
		t.Fatalf("the waiter got %+v", reply)
	}
	v.ConfigResetStat(t.Context())
	spec.Verb = wire.Confirm
	if reply := v.run(spec.Op(keys[:50], string(holder.WithToken(token+7)))); reply.Outcome != wire.OK {
		t.Fatalf("the confirm got %+v", reply)
	}
	if n := v.calls("hset"); n > 2 {
		t.Errorf("HSET ran %d times", n)
	}

	for i, key := range keys {
		text := v.HGet(t.Context(), "redlock:ledger", ":"+key.Name).Val()
		counter, _ := v.HGet(t.Context(), "redlock:ledger", key.Field()).Int64() // zero if it is unused
		held, queued := strings.Contains(text, string(holder.WithToken(token+7))), strings.Contains(text, waiter.Ticket)
		if held != (i < 50) || queued != (i >= 25) || held && counter != token+7 {
			t.Errorf("%s has %q, and its counter is %d", key.Name, text, counter)
		}
	}
}

func TestBatchReadsADisputedNameOnlyAFewTimes(t *testing.T) {
	v, owner := newVoter(t), 0
	importAll := func(n, limit int) {
		var ops []wire.Op
		for range n {
			owner++
			entry := fmt.Sprintf("%013dg%04d%020d%022d1 label", 600_000, limit, 0, owner)
			ops = append(ops, wire.Spec{Verb: wire.Import, TTL: time.Hour, Ticket: v.marker}.Op([]wire.Key{wire.NewKey("name")}, entry))
		}
		if reply := v.run(ops...); reply.Outcome != wire.OK {
			t.Fatalf("an import got %+v", reply)
		}
	}
	importAll(100, wire.Shared)
	importAll(1, 0)
	v.ConfigResetStat(t.Context())
	importAll(100, wire.Shared)

	if n := v.calls("hmget"); n > 5 {
		t.Errorf("HMGET ran %d times", n)
	}
}
