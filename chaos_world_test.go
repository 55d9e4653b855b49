package redlock_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/internal/sim"
)

// A setup is the configuration that a seed picks.
type setup struct {
	nodes, clients, workersEach, names, slots int

	ttl, maxTTL, delay time.Duration
	noise              float64

	kinds      bool // shared locks, semaphores and sets, beside exclusive locks
	election   bool
	ambush     bool
	worstDrift bool // slow clients and fast nodes
	greedy     bool
	// unsound breaks the assumptions: clocks jump, and holders work on past their leases.
	unsound bool
}

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func upTo(r *rand.Rand, d time.Duration) time.Duration { return time.Duration(r.Int64N(int64(d))) }

func randomSetup(seed uint64) setup {
	r, ms := rand.New(rand.NewPCG(seed, 0)), time.Millisecond
	s := setup{
		nodes: pick(r, 3, 3, 3, 3, 3, 3, 3, 5, 5, 7), clients: pick(r, 2, 2, 2, 3), workersEach: pick(r, 1, 1, 2),
		names: pick(r, 1, 1, 2, 3), slots: pick(r, 1, 2, 3),
		ttl: pick(r, 200*ms, 400*ms, 800*ms), delay: pick(r, ms/5, ms, 8*ms), noise: pick(r, 0, 0.005, 0.03),
		kinds: r.IntN(2) == 0, election: r.IntN(8) == 0, ambush: r.IntN(20) == 0, unsound: r.IntN(4) == 0,
		worstDrift: r.IntN(2) == 0, greedy: r.IntN(6) == 0,
	}
	s.maxTTL = s.ttl * pick[time.Duration](r, 2, 2, 3) / 2
	return s
}

// A simulation is one run: the world, the Lockers in it, and their history.
type simulation struct {
	setup
	seed    uint64
	world   *sim.World
	random  *rand.Rand
	history sim.History

	members   []*client
	workers   []*worker
	running   atomic.Int32
	faultsEnd time.Duration

	// Under history.Record.
	violations []sim.Violation
	seen       map[string]int
	waits      []context.CancelFunc
}

type client struct {
	*sim.Process
	locker *redlock.Locker
	redis  []redis.UniversalClient
}

// A twist is a change to a run that the seed does not pick.
type twist struct {
	rewrite func(script string) string // may be nil
	jostle  bool
}

func newSimulation(seed uint64, config setup, tw twist) *simulation {
	s := &simulation{setup: config, seed: seed, world: sim.NewWorld(seed), seen: map[string]int{}}
	s.random, s.world.Jostle = s.world.Rand("faults"), tw.jostle
	for range s.nodes {
		n := s.world.AddNode()
		n.Clock.Rate, n.Clock.Offset = s.clockRate(1), upTo(s.random, s.maxTTL/4)
		n.MayEvict, n.Rewrite = s.random.IntN(6) == 0, tw.rewrite
		n.Start(nil)
	}
	for i := range s.clients {
		c := s.addClient(string(rune('A' + i)))
		for j := range s.workersEach {
			s.addWorker(c, fmt.Sprint(c.Name, j+1))
		}
		if s.random.IntN(4) > 0 { // or else it founds the nodes together with the next
			s.awaitWorkers("in New")
		}
	}
	s.awaitWorkers("in New")
	return s
}

// clockRate keeps any two clocks within 1% of each other. Worst is the
// direction, 1 or -1, in which this clock does the most harm.
func (s *simulation) clockRate(worst float64) float64 {
	if s.worstDrift {
		return 1 + 0.005*worst
	}
	return 1 + 0.005*(2*s.random.Float64()-1)
}

// addClient starts a process with a Locker.
func (s *simulation) addClient(name string, more ...redlock.Option) *client {
	c := &client{Process: s.world.AddProcess(name)}
	c.Clock.Rate, c.Clock.Offset = s.clockRate(-1), upTo(s.random, 2*time.Hour)-time.Hour
	for _, link := range c.Links {
		link.Delay = s.delay/10 + upTo(s.random, s.delay)
	}
	var seed [32]byte
	copy(seed[:], fmt.Sprint(s.seed, name))
	opts := []redlock.Option{redlock.WithMaxTTL(s.maxTTL), redlock.WithClock(c.Timers()), redlock.WithSimulation(seed, name, c.Step)}
	opts = append(opts, more...)
	if s.world.Now() == 0 {
		opts = append(opts, redlock.WithNewNodes())
	}
	c.redis, s.members = c.Clients(), append(s.members, c)
	s.spawn(c, func() {
		var err error
		if c.locker, err = redlock.New(context.Background(), c.redis, opts...); err != nil {
			panic(err)
		}
	})
	return c
}

// spawn starts a goroutine that awaitWorkers waits for.
func (s *simulation) spawn(c *client, f func()) {
	s.running.Add(1)
	c.Go(0, func() {
		defer s.running.Add(-1)
		f()
	})
}

func (s *simulation) awaitWorkers(when string) {
	if !s.world.RunUntil(20*time.Second, func() bool { return s.running.Load() == 0 }) {
		s.violate(sim.Progress, "%d calls hang %s", s.running.Load(), when)
	}
}

// waitContext returns a context that ends after d, or at stopWaiting.
func (s *simulation) waitContext(c *client, d time.Duration) context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	c.Go(d, cancel)
	s.history.Record(func() { s.waits = append(s.waits, cancel) })
	return ctx
}

func (s *simulation) stopWaiting() {
	for _, cancel := range s.waits {
		cancel()
		s.world.Run(0)
	}
}

func (s *simulation) note(format string, args ...any) {
	s.history.Notef(s.world.Now(), format, args...)
}

func (s *simulation) saw(what string) { s.history.Record(func() { s.seen[what]++ }) }

func (s *simulation) violate(rule sim.Rule, format string, args ...any) {
	v := sim.Violation{Rule: rule, At: s.world.Now(), What: fmt.Sprintf(format, args...)}
	s.history.Record(func() { s.violations = append(s.violations, v) })
}

// finish closes the Lockers, looks for what they left, and judges the history.
func (s *simulation) finish() outcome {
	traffic := s.world.Traffic()
	s.closeClients()
	s.expectKeys("after Close", "redlock:index", "redlock:expiry", "redlock:busy", "redlock:anybusy")
	// Entries whose removal was lost expire, and the next client clears them away.
	s.world.Run(s.maxTTL + 2*patrolPeriod)
	if slices.ContainsFunc(s.world.Nodes, func(n *sim.Node) bool { return len(n.Keys()) > 2 }) {
		last := s.addWorker(s.addClient("Z"), "Z1")
		s.awaitWorkers("in New")
		s.spawn(last.client, func() {
			if err := last.takeTurn(); err != nil {
				s.violate(sim.Progress, "a late client: %v", err)
			}
		})
		s.awaitWorkers("in a late client")
		s.world.Run(time.Second)
		s.closeClients()
		s.expectKeys("in the end")
	}
	for _, n := range s.world.Nodes {
		n.Crash()
	}
	s.world.Run(time.Minute)

	o := outcome{seed: s.seed, setup: fmt.Sprintf("%+v", s.setup), seen: s.seen}
	o.violations = append(sim.Check(&s.history, !s.unsound), s.violations...)
	if s.unsound && len(sim.Check(&s.history, true)) > 0 {
		s.seen["overlap"]++
	}
	o.history = fmt.Sprintf("%s\n%s\ntraffic %x", o.setup, strings.Join(s.history.Timeline(0, time.Hour), "\n"), traffic)
	if len(o.violations) > 0 {
		lines := s.history.Timeline(0, o.violations[0].At)
		o.lead = lines[max(0, len(lines)-25):]
	}
	return o
}

func (s *simulation) closeClients() {
	for _, c := range s.members {
		s.spawn(c, func() {
			_ = c.locker.Close()
			for _, client := range c.redis {
				_ = client.Close()
			}
		})
	}
	s.members = nil
	s.awaitWorkers("in Close")
}

func (s *simulation) expectKeys(when string, alsoAllowed ...string) {
	for _, n := range s.world.Nodes {
		for _, key := range n.Keys() {
			if key != "redlock:marker" && key != "redlock:counters" && !slices.Contains(alsoAllowed, key) {
				s.violate(sim.NothingLeft, "%s has the key %q %s", n.Name, key, when)
			}
		}
	}
}
