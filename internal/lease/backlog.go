package lease

import (
	"container/heap"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/redlock/redlock/internal/nodeset"
)

// maxRenewing bounds the names whose renewals are with the nodes at once. A vote
// counts for only node.Bound, so in a longer queue all would come too late.
const maxRenewing = 4096

// A backlog is the holds that are due for renewal and must wait their turn. The
// one that would be lost first goes first.
type backlog struct {
	nodes *nodeset.Set
	room  *semaphore.Weighted // of maxRenewing

	mu       sync.Mutex
	waiting  byEnd
	draining bool
}

// enter takes room for h's renewal, or else has h.takeTurn called once it has. It needs h.mu.
func (b *backlog) enter(h *Hold) (entered bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.draining && b.room.TryAcquire(int64(len(h.Keys))) {
		return true
	}
	heap.Push(&b.waiting, dueHold{h, h.stopAt()})
	if !b.draining {
		b.draining = true
		b.nodes.Go(b.drain)
	}
	return false
}

// leave gives back the room of h's renewal.
func (b *backlog) leave(h *Hold) { b.room.Release(int64(len(h.Keys))) }

func (b *backlog) drain() {
	for h := b.next(); h != nil && b.room.Acquire(b.nodes.Life, int64(len(h.Keys))) == nil; h = b.next() {
		h.takeTurn()
	}
}

func (b *backlog) next() *Hold {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.draining = len(b.waiting) > 0; !b.draining {
		b.waiting = nil
		return nil
	}
	return heap.Pop(&b.waiting).(dueHold).Hold
}

type dueHold struct {
	*Hold
	ends time.Time
}

// byEnd is a heap.
type byEnd []dueHold

func (q byEnd) Len() int           { return len(q) }
func (q byEnd) Less(i, j int) bool { return q[i].ends.Before(q[j].ends) }
func (q byEnd) Swap(i, j int)      { q[i], q[j] = q[j], q[i] }
func (q *byEnd) Push(h any)        { *q = append(*q, h.(dueHold)) }

func (q *byEnd) Pop() any {
	last := len(*q) - 1
	h := (*q)[last]
	(*q)[last], *q = dueHold{}, (*q)[:last]
	return h
}
