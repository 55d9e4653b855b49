package redlock

import (
	"flag"
	"fmt"
	"math/bits"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/redlock/redlock/internal/node"
)

// forAll checks a property on the same cases in every run, unless -rapid.seed picks others.
func forAll(t *testing.T, property func(*rapid.T)) {
	t.Helper()
	if seed := flag.Lookup("rapid.seed").Value; seed.String() == "0" {
		if err := seed.Set("1"); err != nil {
			t.Fatal(err)
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		for range 10 {
			property(t)
		}
	})
}

func TestTallyIsFinalOnlyIfEveryWayToFinishAgrees(t *testing.T) {
	forAll(t, func(t *rapid.T) {
		nodes := rapid.IntRange(1, node.MaxNodes).Draw(t, "nodes")
		yes := rapid.IntRange(0, nodes).Draw(t, "yes")
		no := rapid.IntRange(0, nodes-yes).Draw(t, "no")
		var canWin, canLose bool
		for finalYes := yes; finalYes <= nodes-no; finalYes++ {
			canWin, canLose = canWin || finalYes > nodes-finalYes, canLose || finalYes <= nodes-finalYes
		}
		want := map[[2]bool]verdict{{true, false}: won, {false, true}: lost, {true, true}: pending}[[2]bool{canWin, canLose}]
		if got := tally(nodes, yes, no); got != want {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}

func drawTTL(t *rapid.T) time.Duration {
	return time.Duration(rapid.Int64Range(int64(shortestTTL), int64(longestMaxTTL)).Draw(t, "ttl"))
}

func TestDriftCoversANodeWhoseClockRunsFast(t *testing.T) {
	forAll(t, func(t *rapid.T) {
		ttl := drawTTL(t)
		rate := rapid.Float64Range(0.99, 1.01).Draw(t, "the node's rate")
		onHolder := func(onNode time.Duration) time.Duration { return time.Duration(float64(onNode) / rate) }
		if expiry := onHolder(ttl - time.Millisecond); validity(ttl) <= 0 || validity(ttl) >= expiry {
			t.Fatalf("valid for %v, and the key expires after %v", validity(ttl), expiry)
		}
		if quarantine := onHolder(outlasting(ttl)); quarantine < ttl {
			t.Fatalf("the quarantine ends after %v", quarantine)
		}
		if naive := time.Duration(0.99*float64(ttl)) - 2*time.Millisecond; (validity(ttl) - naive).Abs() > 2 {
			t.Fatalf("valid for %v, want %v", validity(ttl), naive)
		}
	})
}

func TestRenewalIsDueAThirdIntoTheTTLOrJustBefore(t *testing.T) {
	forAll(t, func(t *rapid.T) {
		ttl, start := drawTTL(t), time.Unix(0, rapid.Int64Range(-1<<62, 1<<62).Draw(t, "start"))
		if early := ttl/3 - nextRenewal(start, ttl).Sub(start); early < 0 || early > ttl/100 {
			t.Fatalf("it is %v early", early)
		}
	})
}

func TestTokenIsAMajoritysValueOrElseTheHighest(t *testing.T) {
	reply := rapid.Custom(func(t *rapid.T) node.Reply {
		return node.Reply{
			Outcome: rapid.SampledFrom([]node.Outcome{node.OK, node.OK, node.OK, node.Pending, node.Held, node.Failed}).Draw(t, "outcome"),
			Slot:    rapid.Int32Range(0, 3).Draw(t, "slot") / 3,
			Token:   rapid.Int64Range(1, 3).Draw(t, "token"),
		}
	})
	forAll(t, func(t *rapid.T) {
		replies := rapid.SliceOfN(reply, 1, 7).Draw(t, "replies")
		givers := make([]int, 4)
		for _, r := range replies {
			if r.Outcome == node.OK && r.Slot == 0 {
				givers[r.Token]++
			}
		}
		want, wantFinal := 0, false
		for value, count := range givers {
			if count > 0 && !wantFinal {
				want, wantFinal = value, 2*count > len(replies)
			}
		}
		if got, final := chooseToken(replies, 0); got != Token(want) || final != wantFinal {
			t.Fatalf("got %d, %t; want %d, %t", got, final, want, wantFinal)
		}
	})
}

func TestSemaphoreSearchSkipsNoSlotThatIsFreeOnAMajority(t *testing.T) {
	const slots = 6
	forAll(t, func(t *rapid.T) {
		free := rapid.SliceOfN(rapid.UintRange(1, 1<<slots-1), 1, 5).Draw(t, "each node's free slots")
		start := rapid.IntRange(0, slots-1).Draw(t, "start")
		var votes []node.Reply
		for _, set := range free {
			slot := start
			for set>>slot&1 == 0 {
				slot = (slot + 1) % slots
			}
			votes = append(votes, node.Reply{Outcome: node.OK, Slot: int32(slot)})
		}
		for slot := start; slot != nextSlot(votes, start, slots); slot = (slot + 1) % slots {
			if on := slices.DeleteFunc(slices.Clone(free), func(set uint) bool { return set>>slot&1 == 0 }); 2*len(on) > len(free) {
				t.Fatalf("it skips slot %d", slot)
			}
		}
	})
}

func TestRostersAreDisjointExactlyIfTwoMajoritiesShareNoNode(t *testing.T) {
	const servers = 7
	// A set of servers is a bit mask. Each client has its own addresses for those in aliased.
	roster := func(set, aliased, unknown uint, client int) []string {
		var text strings.Builder
		for i := range servers {
			if set>>i&1 == 0 {
				continue
			}
			fmt.Fprintf(&text, "%07x%x", int(aliased>>i&1)*client, i)
			if unknown>>i&1 == 1 {
				text.WriteString(unknownServer)
			} else {
				fmt.Fprintf(&text, "%08x", i)
			}
		}
		return parseRoster(text.String())
	}
	forAll(t, func(t *rapid.T) {
		sets := rapid.UintRange(1, 1<<servers-1)
		a, b, aliased, unknown := sets.Draw(t, "a"), sets.Draw(t, "b"), sets.Draw(t, "aliased")-1, sets.Draw(t, "unknown")
		want := false
		for side := range uint(1 << servers) {
			want = want || 2*bits.OnesCount(a&side) > bits.OnesCount(a) && 2*bits.OnesCount(b&^side) > bits.OnesCount(b)
		}
		if got := disjoint(roster(a, aliased, 0, 1), roster(b, aliased, 0, 2)); got != want {
			t.Fatalf("got %t, want %t", got, want)
		}
		if !want && disjoint(roster(a, aliased, unknown, 1), roster(b, aliased, 0, 2)) {
			t.Fatal("a false alarm over servers whose identity is unknown")
		}
	})
}
