// Package sim runs clients and Redis nodes on a simulated network and simulated
// clocks, one event at a time, and judges the history that they leave.
//
// A [World] lives inside a testing/synctest bubble, which tells it when all
// goroutines have come to rest. Everything that can block them (timers,
// sockets, sleeps) is an event of the World, so a seed fixes the whole run.
package sim

import (
	"cmp"
	"container/heap"
	"hash"
	"hash/fnv"
	"math/rand/v2"
	"runtime"
	"sync"
	"testing/synctest"
	"time"
)

// A World is the true time and the queue of what happens next.
type World struct {
	Nodes []*Node
	// Noise is the chance that a message is delayed by up to Spike, and a
	// quarter of it that it is lost, or that its connection is reset.
	Noise float64
	Spike time.Duration
	// Jostle lets goroutines that run side by side overtake each other at
	// random. That must not change the run.
	Jostle bool

	seed    uint64
	traffic hash.Hash64

	mu        sync.Mutex // woken goroutines run side by side until they rest
	now       time.Duration
	events    eventQueue
	posted    uint64
	processes []*Process
}

// NewWorld returns an empty world. It must be called inside a synctest bubble.
func NewWorld(seed uint64) *World { return &World{seed: seed, traffic: fnv.New64a()} }

// Rand returns the stream of random numbers with the given name. Separate
// streams keep one party's choices independent of when another makes its own.
func (w *World) Rand(name string) *rand.Rand {
	h := fnv.New64a()
	h.Write([]byte(name))
	return rand.New(rand.NewPCG(w.seed, h.Sum64()))
}

// Now returns the true time since the world began.
func (w *World) Now() time.Duration {
	w.jostle()
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.now
}

func (w *World) jostle() {
	for w.Jostle && rand.IntN(2) == 0 {
		runtime.Gosched()
	}
}

// Traffic returns a hash of all requests that nodes have run, and when.
func (w *World) Traffic() uint64 { return w.traffic.Sum64() }

// An event's lane orders it among those of the same instant. Goroutines that
// run side by side post in different lanes.
type event struct {
	at      time.Duration
	lane    int
	number  uint64
	process *Process // whose pause holds it back; may be nil
	run     func() (woke bool)
}

// After runs f on the world's own goroutine, so f must not block.
func (w *World) After(d time.Duration, f func()) { w.post(d, 0, nil, waking(f)) }

func waking(f func()) func() bool {
	return func() bool {
		f()
		return true
	}
}

func (w *World) post(after time.Duration, lane int, p *Process, run func() bool) {
	w.jostle()
	w.mu.Lock()
	defer w.mu.Unlock()
	w.posted++
	heap.Push(&w.events, &event{w.now + max(0, after), lane, w.posted, p, run})
}

// Run lets d pass.
func (w *World) Run(d time.Duration) { w.RunUntil(d, func() bool { return false }) }

// RunUntil runs until done, which it reports, or until limit has passed.
func (w *World) RunUntil(limit time.Duration, done func() bool) bool {
	end := w.Now() + limit
	synctest.Wait()
	for !done() {
		e := w.next(end)
		if e == nil {
			return false
		}
		if e.run() {
			synctest.Wait()
		}
	}
	return true
}

func (w *World) next(end time.Duration) *event {
	w.mu.Lock()
	defer w.mu.Unlock()
	for len(w.events) > 0 && w.events[0].at <= end {
		e := w.events[0]
		if e.process != nil && e.process.pausedUntil > e.at {
			e.at = e.process.pausedUntil
			heap.Fix(&w.events, 0)
			continue
		}
		w.now = e.at
		return heap.Pop(&w.events).(*event)
	}
	w.now = end
	return nil
}

type eventQueue []*event

func (q eventQueue) Len() int      { return len(q) }
func (q eventQueue) Swap(i, j int) { q[i], q[j] = q[j], q[i] }
func (q *eventQueue) Push(e any)   { *q = append(*q, e.(*event)) }

func (q eventQueue) Less(i, j int) bool {
	a, b := q[i], q[j]
	return cmp.Or(cmp.Compare(a.at, b.at), cmp.Compare(a.lane, b.lane), cmp.Compare(a.number, b.number)) < 0
}

func (q *eventQueue) Pop() any {
	last := (*q)[len(*q)-1]
	*q = (*q)[:len(*q)-1]
	return last
}
