package redlock_test

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9/logging"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/internal/sim"
)

const defaultSeeds = 300

var (
	onlySeed  = flag.Uint64("chaos.seed", 0, "replay this seed of TestChaos, and print its history")
	seedCount = flag.Uint64("chaos.seeds", defaultSeeds, "how many seeds TestChaos runs")
	firstSeed = flag.Uint64("chaos.from", 1, "the first of those seeds")
)

func init() { logging.Disable() } // go-redis logs every refused dial

// TestChaos runs the production code and its Lua on simulated nodes, networks
// and clocks. Each seed picks a configuration, a workload and faults.
func TestChaos(t *testing.T) {
	if *onlySeed != 0 {
		o := play(t, *onlySeed, twist{})
		t.Logf("\n%s", o.history)
		o.report(t)
		return
	}
	seen := map[string]int{}
	sweep(t, *firstSeed, *seedCount, twist{}, func(o outcome) bool {
		o.report(t)
		for what, count := range o.seen {
			seen[what] += count
		}
		return !t.Failed()
	})
	if t.Failed() || *seedCount < defaultSeeds {
		return
	}
	// A run in which none of these happened would prove little.
	for _, what := range []string{
		"exclusive", "shared", "semaphore", "set", "term", "observation", "fixed", "min hold", "max hold",
		"revoked", "lost", "no quorum", "held", "overlap", "stale write",
	} {
		if seen[what] == 0 {
			t.Errorf("no seed came to a case of %q", what)
		}
	}
	for _, what := range slices.Sorted(maps.Keys(seen)) {
		t.Logf("%9d %s", seen[what], what)
	}
}

func TestSeedReplaysByteForByte(t *testing.T) {
	histories := map[uint64]string{}
	for _, jostle := range []bool{false, true} {
		sweep(t, 1, 40, twist{jostle: jostle}, func(o outcome) bool {
			if first, again := histories[o.seed]; again && first != o.history {
				t.Errorf("seed %d gave two histories:\n%s\n\n%s", o.seed, first, o.history)
			}
			histories[o.seed] = o.history
			return !t.Failed()
		})
	}
	if histories[1] == histories[2] {
		t.Error("two seeds gave the same history")
	}
}

// An outcome is what one seed came to.
type outcome struct {
	seed       uint64
	setup      string
	violations []sim.Violation
	lead       []string // what led up to the first violation
	history    string
	seen       map[string]int
}

func (o outcome) report(t *testing.T) {
	t.Helper()
	if len(o.violations) > 0 {
		t.Errorf("seed %d: %s\n%v\n\n%s\n\nreplay: go test -run 'TestChaos$' -v . -chaos.seed=%d",
			o.seed, o.setup, o.violations[0], strings.Join(o.lead, "\n"), o.seed)
	}
}

// sweep plays seeds on all cores and hands their outcomes to goOn, one at a
// time, until it returns false.
func sweep(t *testing.T, from, count uint64, tw twist, goOn func(outcome) bool) {
	defer debug.SetGCPercent(debug.SetGCPercent(800)) // a seed is all short-lived garbage
	var next atomic.Uint64
	var mu sync.Mutex
	var workers sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			t.Run("core", func(t *testing.T) {
				for i := next.Add(1) - 1; i < count; i = next.Add(1) - 1 {
					o := play(t, from+i, tw)
					mu.Lock()
					if !goOn(o) {
						next.Store(count)
					}
					mu.Unlock()
				}
			})
		})
	}
	workers.Wait()
}

// play runs one seed.
func play(t *testing.T, seed uint64, tw twist) (o outcome) {
	defer func() {
		// synctest panics if a goroutine outlives its bubble.
		if p := recover(); p != nil {
			o.seed = seed
			o.violations = append(o.violations, sim.Violation{Rule: sim.NothingLeft, What: fmt.Sprint(p)})
		}
	}()
	synctest.Test(t, func(*testing.T) {
		s := newSimulation(seed, randomSetup(seed), tw)
		s.storm()
		s.calm()
		o = s.finish()
	})
	return o
}

// storm runs the workload under faults, and then lets the nodes recover.
func (s *simulation) storm() {
	if s.ambush {
		s.playAmbush()
	}
	length := 3 * s.ttl
	end := s.world.Now() + length
	for _, w := range s.workers {
		s.spawn(w.client, func() { w.work(end) })
	}
	if s.election {
		s.startElection(end)
	}
	s.scheduleFaults(length)
	s.world.Run(length)

	s.world.Noise = 0
	s.world.Run(s.faultsEnd - s.world.Now())
	s.note("healing")
	s.stopWaiting()
	s.awaitWorkers("after the faults")
	s.world.Run(s.world.Spike) // for what is still under way
	// A restarted node must be found, by a patrol or a call, before its quarantine can pass.
	if c := s.members[0]; s.random.IntN(8) == 0 {
		s.world.Run(patrolPeriod)
	} else {
		s.spawn(c, func() {
			for answered := 0; answered < s.nodes; c.Sleep(s.delay) {
				status, _ := c.locker.Inspect(context.Background(), "any")
				answered = len(slices.DeleteFunc(status.Nodes, func(n redlock.NodeView) bool {
					return n.Outcome == redlock.NodeFailed || n.Outcome == redlock.NodeSilent
				}))
			}
		})
		s.awaitWorkers("in Inspect")
	}
	s.world.Run(s.maxTTL * 11 / 10)
}

// patrolPeriod is the longest that a Locker leaves a reachable node untouched:
// its pause, after a round that waited for a silent one.
const patrolPeriod = 4 * time.Second

// calm demands progress: every worker must get a turn. Greedy ones go on
// without a pause until each has had two.
func (s *simulation) calm() {
	s.history.CalmFrom, s.history.TimeToQueue = s.world.Now(), 6*s.delay
	s.note("calm")
	var hungry atomic.Int32
	hungry.Store(int32(len(s.workers)))
	for _, w := range s.workers {
		s.spawn(w.client, func() {
			for turn := 1; hungry.Load() > 0 && turn < 30; turn++ {
				if err := w.takeTurn(); err != nil {
					s.violate(sim.Progress, "%s: %v", w.name, err)
					return
				}
				if !s.greedy {
					return
				}
				if turn == 2 {
					hungry.Add(-1)
				}
			}
		})
	}
	s.awaitWorkers("in calm weather")
}
