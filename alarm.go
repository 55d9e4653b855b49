package redlock

import (
	"container/heap"
	"sync"
	"time"

	"github.com/benbjohnson/clock"
)

// An alarm is a deadline in a set of alarms.
type alarm struct {
	owner interface{ ring() } // must not block, and may be called just after clear
	due   time.Duration       // after the set's epoch
	place int                 // in the set's queue, counted from one; zero if it is not set
}

// alarms serves many deadlines from one timer. Most are cleared long before
// they are due, and that leaves the timer alone; those that are due together,
// as renewals are, share a goroutine.
type alarms struct {
	clock clock.Clock
	epoch time.Time
	step  func(lane int) // may be nil

	mu     sync.Mutex
	queue  alarmQueue
	timer  *clock.Timer // nil if it will not look at the queue again
	wakeAt time.Duration
}

func newAlarms(cfg *config) *alarms {
	return &alarms{clock: cfg.clock, epoch: cfg.clock.Now(), step: cfg.step}
}

func (s *alarms) now() time.Duration { return s.clock.Now().Sub(s.epoch) }

// set makes a ring d after now, in place of any earlier setting.
func (s *alarms) set(a *alarm, now time.Time, d time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if a.due = now.Sub(s.epoch) + max(1, d); a.place == 0 {
		heap.Push(&s.queue, a)
	} else {
		heap.Fix(&s.queue, a.place-1)
	}
	if s.timer == nil || a.due < s.wakeAt {
		s.arm()
	}
}

func (s *alarms) clear(a *alarm) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if a.place != 0 {
		heap.Remove(&s.queue, a.place-1)
	}
}

// tidy stops a timer that has no alarm left to ring.
func (s *alarms) tidy() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.arm()
}

// arm sets the timer for the first alarm, if there is one. It needs s.mu.
func (s *alarms) arm() {
	if s.timer != nil {
		s.timer.Stop()
		s.timer = nil
	}
	if len(s.queue) == 0 {
		return
	}
	now := s.now()
	s.wakeAt = s.queue[0].due
	s.timer = s.clock.AfterFunc(max(1, s.wakeAt-now), s.ringDue)
	if s.now()-now > time.Millisecond {
		go s.ringDue() // the timer is late by as much as the clock has just moved
	}
}

func (s *alarms) ringDue() {
	for a := s.takeDue(); a != nil; a = s.takeDue() {
		a.owner.ring()
		if s.step != nil {
			s.step(alarmLane)
		}
	}
}

// takeDue returns an alarm that is due, or else arms the timer.
func (s *alarms) takeDue() *alarm {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.queue) > 0 && s.queue[0].due <= s.now() {
		return heap.Pop(&s.queue).(*alarm)
	}
	s.arm()
	return nil
}

type alarmQueue []*alarm

func (q alarmQueue) Len() int           { return len(q) }
func (q alarmQueue) Less(i, j int) bool { return q[i].due < q[j].due }

func (q alarmQueue) Swap(i, j int) {
	q[i], q[j] = q[j], q[i]
	q[i].place, q[j].place = i+1, j+1
}

func (q *alarmQueue) Push(a any) {
	*q = append(*q, a.(*alarm))
	a.(*alarm).place = len(*q)
}

func (q *alarmQueue) Pop() any {
	last := len(*q) - 1
	a := (*q)[last]
	(*q)[last], *q, a.place = nil, (*q)[:last], 0
	return a
}
