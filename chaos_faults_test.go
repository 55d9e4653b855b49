package redlock_test

import (
	"context"
	"time"

	"github.com/redlock/redlock/internal/sim"
)

// scheduleFaults spreads the seed's faults over the next length of time.
func (s *simulation) scheduleFaults(length time.Duration) {
	s.world.Noise, s.world.Spike = s.noise, 2*s.ttl
	s.faultsEnd = s.world.Now() + length
	faults := []func(time.Duration){
		s.cutLinks, s.cutLinks, s.cutLinks, s.pauseClient, s.crashNode, s.restartNodes, s.rollBackNodes, s.flushNode, s.evictKey,
	}
	if s.unsound {
		faults = append(faults, s.jumpNodeClocks, s.jumpNodeClocks, s.jumpClientClock, s.pauseClient, s.pauseClient)
	}
	for range pick(s.random, 0, 0, 2, 10) {
		s.world.After(upTo(s.random, length), s.raiseCounters)
	}
	for range 1 + s.random.IntN(8) {
		fault, at, lasts := pick(s.random, faults...), upTo(s.random, length), upTo(s.random, 2*s.ttl)
		s.faultsEnd = max(s.faultsEnd, s.world.Now()+at+lasts)
		s.world.After(at, func() { fault(lasts) })
	}
}

// someNodes returns the indexes of one node, of all, or of any number between.
func (s *simulation) someNodes() []int {
	return s.random.Perm(s.nodes)[:pick(s.random, 1, s.nodes, 1+s.random.IntN(s.nodes))]
}

func (s *simulation) cutLinks(d time.Duration) {
	c, dir, loses := pick(s.random, s.members...), pick(s.random, sim.Requests, sim.Replies), s.random.IntN(2) == 0
	for _, i := range s.someNodes() {
		verb, block := "stall", c.Links[i].Stall
		if loses {
			verb, block = "vanish", c.Links[i].Cut
		}
		s.note("%s between %s and %s %s for %v", [...]string{"requests", "replies"}[dir], c.Name, s.world.Nodes[i].Name, verb, d)
		block(dir, d)
	}
}

func (s *simulation) pauseClient(d time.Duration) {
	c := pick(s.random, s.members...)
	s.note("%s is paused for %v", c.Name, d)
	c.Pause(d)
}

// loseData records a loss. Where clocks jump, the node's must then be ahead of
// the counters, which follow the clock that has been furthest.
func (s *simulation) loseData(n *sim.Node, how string) {
	s.note("%s %s", n.Name, how)
	s.history.Losses = append(s.history.Losses, s.world.Now())
	if s.unsound {
		for _, other := range s.world.Nodes {
			n.Clock.Offset += max(0, other.Clock.Now().Sub(n.Clock.Now()))
		}
	}
}

func (s *simulation) crashNode(d time.Duration) {
	n := pick(s.random, s.world.Nodes...)
	var data sim.Snapshot
	if s.random.IntN(2) == 0 {
		data = n.Snapshot()
	}
	s.note("%s crashes", n.Name)
	n.Crash()
	s.world.After(d, func() {
		s.loseData(n, "comes back")
		n.Start(data)
	})
}

func (s *simulation) restartNodes(time.Duration) {
	for _, i := range s.someNodes() {
		s.restartEmpty(s.world.Nodes[i])
	}
}

func (s *simulation) restartEmpty(n *sim.Node) {
	s.loseData(n, "restarts empty")
	n.Start(nil)
}

func (s *simulation) rollBackNodes(age time.Duration) {
	for _, i := range s.someNodes() {
		n := s.world.Nodes[i]
		data := n.Snapshot()
		s.world.After(age, func() {
			s.loseData(n, "restarts from a snapshot of "+age.String()+" ago")
			pick(s.random, n.Start, n.StartBehindProxy)(data)
		})
	}
}

func (s *simulation) flushNode(time.Duration) {
	n := pick(s.random, s.world.Nodes...)
	s.loseData(n, "is flushed")
	n.Flush()
}

func (s *simulation) evictKey(time.Duration) {
	for _, n := range s.world.Nodes {
		if keys := n.Keys(); n.MayEvict && len(keys) > 0 {
			key := pick(s.random, keys...)
			s.loseData(n, "evicts "+key)
			n.Evict(key)
		}
	}
}

// raiseCounters puts one node far ahead, as many failed attempts would.
func (s *simulation) raiseCounters() {
	pick(s.random, s.world.Nodes...).Raise("redlock:counters", 1+s.random.IntN(100))
}

func (s *simulation) jumpNodeClocks(d time.Duration) {
	for _, i := range s.someNodes() {
		s.note("the clock of %s jumps forward by %v", s.world.Nodes[i].Name, d)
		s.world.Nodes[i].Clock.Offset += d
	}
}

func (s *simulation) jumpClientClock(d time.Duration) {
	c, jump := pick(s.random, s.members...), pick(s.random, d, -d)
	s.note("the clock of %s jumps by %v", c.Name, jump)
	c.Clock.Offset += jump
}

// playAmbush is a chain of faults that chance alone would hardly ever make.
// The far nodes promise a rival and forget it, while the holder needs them and
// the rival's request to the middle node is slow.
func (s *simulation) playAmbush() {
	holder, rival := s.workers[0], s.workers[len(s.workers)-1]
	middle, ttl := s.nodes/2, s.ttl
	cut := func(w *worker, from, to int, d time.Duration) {
		s.note("requests from %s to nodes %d-%d vanish for %v", w.Name, from+1, to, d)
		for _, link := range w.Links[from:to] {
			link.Cut(sim.Requests, d)
		}
	}
	lead := ttl/4 + upTo(s.random, ttl/4) // from the holder's loss of the middle node to the rival's call
	s.spawn(holder.client, func() {
		_ = holder.run(context.Background(), job{names: []string{"prey"}, ttl: ttl, length: 3 * ttl, once: true})
	})
	s.world.Run(2 * s.delay)
	cut(holder, middle+1, s.nodes, ttl+lead)
	s.world.Run(ttl)
	cut(holder, middle, middle+1, 2*ttl)
	s.world.Run(lead)

	cut(rival, 0, middle, 2*ttl)
	rival.Links[middle].Stall(sim.Requests, ttl-lead+upTo(s.random, ttl/8))
	s.spawn(rival.client, func() {
		_ = rival.run(context.Background(), job{names: []string{"prey"}, ttl: ttl, length: ttl / 2, once: true})
	})
	s.world.Run(2 * s.delay)
	for _, n := range s.world.Nodes[middle+1:] {
		s.restartEmpty(n)
	}
	s.awaitWorkers("in the ambush")
}
