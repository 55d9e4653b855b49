package sim

import (
	"time"

	"github.com/benbjohnson/clock"
)

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// A Clock is one machine's idea of the time.
type Clock struct {
	Offset time.Duration // changing it is a jump
	Rate   float64       // its seconds in a true second

	world *World
}

// Now returns what the clock shows.
func (c *Clock) Now() time.Time {
	return epoch.Add(c.Offset + time.Duration(float64(c.world.Now())*c.Rate))
}

// True returns how long the clock takes to advance by d.
func (c *Clock) True(d time.Duration) time.Duration { return time.Duration(float64(d)/c.Rate) + 1 }

// A Process is a client machine: a clock, a link to each node, and goroutines
// that can all be paused.
type Process struct {
	Name  string
	Clock Clock
	Links []*Link

	world       *World
	lanes       int // the first of its own
	pausedUntil time.Duration
	pauses      []span
}

type span struct{ from, to time.Duration }

// The lanes of a process.
const (
	timerLane = iota
	sleepLane
	stepLane        = 10 // that of Step(0)
	firstLinkLane   = 200
	lanesPerProcess = 300
)

// AddProcess adds a client with a true clock and a link to each node so far.
func (w *World) AddProcess(name string) *Process {
	p := &Process{Name: name, Clock: Clock{Rate: 1, world: w}, world: w, lanes: (len(w.processes) + 1) * lanesPerProcess}
	for i, n := range w.Nodes {
		p.Links = append(p.Links, &Link{
			Delay: time.Millisecond, process: p, node: n, lane: p.lanes + firstLinkLane + i, random: w.Rand(name + n.Name),
		})
	}
	w.processes = append(w.processes, p)
	return p
}

// Pause stops all that the process does for d, while its clock goes on.
func (p *Process) Pause(d time.Duration) {
	now := p.world.Now()
	p.pausedUntil = max(p.pausedUntil, now+d)
	p.pauses = append(p.pauses, span{now, now + d})
}

func (p *Process) pausedAt(t time.Duration) bool {
	for _, s := range p.pauses {
		if s.from <= t && t <= s.to {
			return true
		}
	}
	return false
}

// Sleep blocks the calling goroutine for a true d.
func (p *Process) Sleep(d time.Duration) { p.block(d, p.lanes+sleepLane) }

// Step blocks the calling goroutine until all others have come to rest. Those
// that step at once go on in the order of their lanes.
func (p *Process) Step(lane int) { p.block(0, p.lanes+stepLane+lane) }

func (p *Process) block(d time.Duration, lane int) {
	woken := make(chan struct{})
	p.world.post(d, lane, p, waking(func() { close(woken) }))
	<-woken
}

// Go starts a goroutine of the process after a true d.
func (p *Process) Go(d time.Duration, f func()) {
	p.world.post(d, p.lanes+sleepLane, p, waking(func() { go f() }))
}

// Timers returns the process's clock for the code under test. It has Now and
// AfterFunc, and panics at any other use.
func (p *Process) Timers() clock.Clock { return timers{process: p} }

type timers struct {
	clock.Clock
	process *Process
}

func (t timers) Now() time.Time { return t.process.Clock.Now() }

func (t timers) AfterFunc(d time.Duration, f func()) *clock.Timer {
	// Only package clock can make a Timer. This one never fires, and serves to
	// remember whether it was stopped.
	const never = 1000 * time.Hour
	p, timer := t.process, clock.New().AfterFunc(never, nil)
	p.world.post(p.Clock.True(d), p.lanes+timerLane, p, func() bool {
		due := timer.Stop()
		if due {
			go f()
		}
		return due
	})
	return timer
}
