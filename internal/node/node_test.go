package node

import (
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/benbjohnson/clock"
	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/redlock/redlock/internal/proxy"
	"github.com/redlock/redlock/internal/redistest"
)

const testClient = "client456789"

// A rig is one Node on a real server.
type rig struct {
	*Node
	t    *testing.T
	sent map[Verb]bool
}

func newRig(t *testing.T, addr string, mode Mode, maxTTL time.Duration) *rig {
	var group errgroup.Group
	client := redis.NewClient(&redis.Options{Addr: addr})
	n := New(&Config{
		Clock: clock.New(), Client: testClient, MaxTTL: maxTTL, Quarantine: maxTTL, Go: group.Go, Observe: func(int, Report) error { return nil },
	}, 0, client, mode)
	t.Cleanup(func() {
		n.Stop()
		_ = client.Close()
		_ = group.Wait()
	})
	return &rig{n, t, map[Verb]bool{}}
}

type inbox chan Reply

func (c inbox) Hear(_ int, r Reply) { c <- r }

func (r *rig) submit(spec Spec, value string, names ...string) inbox {
	r.t.Helper()
	replies := make(inbox, 1)
	op := &Op{Value: value, Start: time.Now(), Deadline: time.Now().Add(time.Minute), Sink: replies}
	for _, name := range names {
		op.Keys = append(op.Keys, NewKey(name))
	}
	op.SetSpec(spec)
	if err := r.Submit(op); err != nil {
		r.t.Fatal(err)
	}
	r.sent[spec.Verb] = true
	return replies
}

func (r *rig) expect(want Outcome, replies inbox) Reply {
	r.t.Helper()
	reply := <-replies
	if reply.Outcome != want {
		r.t.Fatalf("outcome %d (%v), want %d", reply.Outcome, reply.Err(), want)
	}
	return reply
}

func (r *rig) do(want Outcome, spec Spec, value string, names ...string) Reply {
	r.t.Helper()
	return r.expect(want, r.submit(spec, value, names...))
}

func (r *rig) check(holds bool, got any) {
	r.t.Helper()
	if !holds {
		r.t.Fatalf("unexpected: %+v", got)
	}
}

func holder(id byte) string { return NewValue([16]byte{id}, time.UnixMilli(1), "label") }

func lasting(verb Verb, limit int) Spec { return Spec{Verb: verb, TTL: time.Minute, Limit: limit} }

func TestEveryVerbRunsOnEveryFlavor(t *testing.T) {
	for _, flavor := range redistest.Flavors() {
		t.Run(string(flavor), func(t *testing.T) {
			t.Parallel()
			addr := redistest.Run(t, flavor, 1)[0].Addr()
			r := newRig(t, addr, Look, time.Minute)
			r.admit()
			for _, limit := range []int{0, Shared, 1} {
				r.lease("job"+strconv.Itoa(limit), limit)
			}
			r.queueUp()
			r.enrol()

			longer := newRig(t, addr, Mark, time.Hour)
			longer.sent = r.sent
			refusal := longer.do(Failed, lasting(Acquire, 0), Head(holder(1)), "long").Err()
			r.check(errors.Is(refusal, ErrDisagrees), refusal)
			longer.do(OK, Spec{Verb: Retime}, "")
			longer.do(OK, lasting(Acquire, 0), Head(holder(1)), "long")

			verbs := scriptVerbs()
			r.check(len(verbs) >= len(r.sent), verbs)
			for _, verb := range verbs {
				r.check(r.sent[verb], "the verb "+verb+" never ran")
			}
		})
	}
}

// scriptVerbs returns the keys of the script's tables of verbs.
func scriptVerbs() (verbs []Verb) {
	names, _ := fs.Glob(luaFiles, "lua/*.lua")
	for _, name := range names {
		text, _ := luaFiles.ReadFile(name)
		for _, table := range regexp.MustCompile(`[vV]erbs = [^{}\n]*(\{[^}]*\})`).FindAllSubmatch(text, -1) {
			for _, key := range regexp.MustCompile(`(\w+) =`).FindAllSubmatch(table[1], -1) {
				verbs = append(verbs, Verb(key[1]))
			}
		}
	}
	return verbs
}

func (r *rig) admit() {
	probe := r.do(OK, Spec{Verb: Probe}, "")
	r.check(errors.Is(probe.Err(), ErrUnmarked), probe.Err())
	r.SetMode(Mark)
	state := r.do(OK, Spec{Verb: Probe}, "").Detail.State
	r.do(OK, Spec{Verb: Found}, "another-marker 1")
	_, quarantined := errors.AsType[*Quarantine](r.do(Failed, lasting(Acquire, 0), Head(holder(1)), "carried").Err())
	r.check(quarantined, "it votes")
	r.do(Carried, lasting(Renew, 0), holder(1), "carried")
	r.do(Held, lasting(Renew, 0), holder(2), "carried")
	r.do(Failed, lasting(Confirm, 0), holder(1), "carried")
	r.do(OK, Spec{Verb: Found}, state.ID+" 1999999999999999")
}

func (r *rig) lease(name string, limit int) {
	mine, release := holder(1), Spec{Verb: Release, Limit: limit}
	r.do(Absent, lasting(Renew, limit), mine, name)
	token := r.do(OK, lasting(Acquire, limit), Head(mine), name).Token
	r.check(token == 2000000000000000 || limit == Shared && token == 0, token)
	token = r.do(OK, lasting(Acquire, limit), Head(mine), name).Token // any script may run twice
	r.do(Held, lasting(Acquire, 0), Head(holder(2)), name)
	if limit != Shared {
		r.do(Held, lasting(Confirm, limit), WithToken(mine, token-1), name)
		token += 10
		mine = WithToken(mine, token)
		r.do(OK, lasting(Confirm, limit), mine, name)
	}
	r.do(OK, release, holder(2), name)
	r.do(OK, lasting(Renew, limit), mine, name)
	view := r.do(OK, Spec{Verb: Inspect}, "", name).Detail
	r.check(view.Limit == limit && len(view.Holders) == 1 && view.Holders[0].Token == token, view)

	r.do(OK, release, mine, name)
	r.do(Absent, lasting(Renew, limit), mine, name)
	r.do(OK, lasting(Plant, limit), mine, name)
	r.do(OK, lasting(Revoke, 0), mine[:ownerLen], name)
	r.do(Revoked, lasting(Renew, limit), mine, name)
	r.do(OK, release, mine, name)
	r.do(Revoked, lasting(Plant, limit), mine, name)
	next := r.do(OK, lasting(Acquire, 0), Head(holder(2)), name).Token
	r.check(next > token, next)
	r.do(Held, lasting(Plant, limit), holder(3), name)
}

func (r *rig) queueUp() {
	woken := make(chan string, 10)
	r.Listen(func(listener, gone string) { woken <- listener + gone })
	r.check(<-woken == "", "a wake-up before the subscription")
	waiter := func(number int64) Spec {
		return Spec{Verb: Acquire, TTL: time.Minute, Life: time.Minute, Ticket: Ticket(Writer, number, fmt.Sprint("listen0", number), testClient)}
	}
	r.do(OK, lasting(Acquire, 0), Head(holder(1)), "queued")
	r.do(Held, waiter(2), Head(holder(2)), "queued")
	r.do(Held, waiter(1), Head(holder(3)), "queued")
	r.do(OK, Spec{Verb: Release}, holder(1), "queued")
	r.check(<-woken == "listen01"+holder(1)[:ownerLen], "the first waiter was not woken")
	refusal := r.do(Held, lasting(Acquire, 0), Head(holder(4)), "queued").Detail
	r.check(refusal.Rival == waiter(1).Ticket && refusal.LastTicket == 2, refusal)
	r.do(OK, Spec{Verb: Leave, Ticket: waiter(1).Ticket}, "", "queued")
	r.check(<-woken == "listen02", "the second waiter was not woken")
	r.do(OK, waiter(2), Head(holder(2)), "queued")
}

func (r *rig) enrol() {
	r.do(OK, Spec{Verb: Probe, Life: time.Minute}, "nodes one")
	rosters := r.do(OK, Spec{Verb: Probe, Life: time.Minute}, "nodes two").Detail.Rosters
	r.check(slices.Equal(rosters, []string{"nodes"}), rosters)
	r.do(OK, Spec{Verb: Withdraw}, "nodes one")
	r.do(OK, Spec{Verb: Withdraw}, "nodes two")
	rosters = r.do(OK, Spec{Verb: Probe}, "").Detail.Rosters
	r.check(len(rosters) == 0, rosters)
	denied := r.do(OK, Spec{Verb: Rights}, Commands).Detail.Denied
	r.check(len(denied) == 0, denied)
}

func TestOneBadNameFailsNoOtherOfItsBatch(t *testing.T) {
	t.Parallel()
	server := redistest.Run(t, redistest.Redis7, 1)[0]
	server.Client().HSet(t.Context(), "ok:hash", "field", "value")
	server.Client().Do(t.Context(), "acl", "setuser", "default", "resetkeys", "~redlock:*", "~ok:*")
	r := newRig(t, server.Addr(), Plain, time.Minute)
	want := map[string]Outcome{"ok:hash": Conflict, "forbidden": Failed}
	for i := range 20 {
		want["ok:"+strconv.Itoa(i)] = OK
	}
	replies := map[string]inbox{}
	for name := range want { // they gather while the first connects
		replies[name] = r.submit(lasting(Acquire, 0), Head(holder(1)), name)
	}
	for name, outcome := range want {
		err := r.expect(outcome, replies[name]).Err()
		r.check(errors.Is(err, ErrDenied) == (name == "forbidden"), err)
	}
}

func TestOperationsOnOneNameStayInOrderOnASlowLink(t *testing.T) {
	t.Parallel()
	link, err := proxy.Start(redistest.Run(t, redistest.Redis7, 1)[0].Addr())
	if err != nil {
		t.Fatal(err)
	}
	defer link.Close()
	link.SetDelay(10 * time.Millisecond)
	r := newRig(t, link.Addr(), Plain, time.Minute)
	r.do(OK, Spec{Verb: Probe}, "")
	r.do(OK, Spec{Verb: Probe}, "") // now it keeps several batches in flight

	var replies []inbox
	for i := range byte(200) {
		names := strings.Split([]string{"a", "b", "a b", "c", "b c"}[i%5], " ")
		// Each acquire is granted only after the release before it.
		replies = append(replies, r.submit(lasting(Acquire, 0), Head(holder(i)), names...))
		time.Sleep(200 * time.Microsecond)
		r.submit(Spec{Verb: Release}, holder(i), names...)
	}
	for _, reply := range replies {
		r.expect(OK, reply)
	}
}

func TestHolderGivesUpASlotThatTheMajorityDidNotPick(t *testing.T) {
	t.Parallel()
	r := newRig(t, redistest.Run(t, redistest.Redis7, 1)[0].Addr(), Plain, time.Minute)
	inSlot := func(verb Verb, slot int) Spec { return Spec{Verb: verb, TTL: time.Minute, Limit: 2, Slot: slot} }
	r.do(OK, inSlot(Acquire, 0), Head(holder(1)), "pool")
	r.do(OK, inSlot(Acquire, 1), Head(holder(2)), "pool")
	r.do(Held, inSlot(Renew, 1), holder(1), "pool")
	slot := r.do(OK, inSlot(Acquire, 0), Head(holder(3)), "pool").Slot
	r.check(slot == 0, slot)
}

func TestNodeIsNotTrustedWhileALostReplicaMayBePromoted(t *testing.T) {
	t.Parallel()
	master := redistest.Run(t, redistest.Redis7, 1, "--repl-diskless-sync-delay", "0")[0]
	r := newRig(t, master.Addr(), Mark, time.Minute)
	probeUntil := func(replicas string) State {
		for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
			if probe := r.do(OK, Spec{Verb: Probe}, "").Detail; probe.Info.Get("connected_slaves") == replicas {
				return probe.State
			}
		}
		t.Fatalf("the node never had %s replicas", replicas)
		return State{}
	}
	r.check(!probeUntil("0").exposed, "exposed before it had a replica")
	host, port, _ := strings.Cut(master.Addr(), ":")
	replica := redistest.Run(t, redistest.Redis7, 1, "--replicaof", host, port)[0]
	r.check(probeUntil("1").exposed, "trusted with a replica")
	replica.Kill()
	r.check(probeUntil("0").exposed, "trusted after its replica went away")
}

func TestBatchChecksTheNodeIfTheTrustedMarkerHasGone(t *testing.T) {
	t.Parallel()
	client := redistest.Run(t, redistest.Redis7, 1)[0].Client()
	op := &Op{Keys: []Key{NewKey("job")}, Value: Head(holder(1))}
	op.SetSpec(lasting(Acquire, 0))
	for _, why := range []string{"the script is missing", "the marker is missing"} {
		client.FlushAll(t.Context())
		b := newBatch([]*Op{op}, "1 0000000000000001 of an earlier day", "mark 60000 60000 nonce - 0")
		raw, err := b.run(t.Context(), client)
		if err != nil || at[string](at[[]any](raw, 0), 0) != "quarantined" || at[int64](raw, 1) != codeNoVote {
			t.Errorf("when %s, the reply is %v, error %v", why, raw, err)
		}
	}
}
