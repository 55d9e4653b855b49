package nodeset

import (
	"sync/atomic"
	"time"

	"github.com/redlock/redlock/internal/node"
	"github.com/redlock/redlock/internal/wire"
)

// pace saves work for a client that locks in quick succession. Each call waits
// only for a majority, so the spare nodes can hear of it a node.RideWait
// later. By then most of the leases are over, and need not be sent at all. If the
// majority disagrees or fails, the spare nodes are asked at once.
type pace struct {
	spare atomic.Uint32
	wonAt atomic.Int64 // of the latest grant
}

// NoteGrant takes in a round that was won, and returns the spare nodes. They stay
// the same while the others are prompt, even if a spare one happened to answer first.
func (s *Set) NoteGrant(r *Round, now time.Time) node.Mask {
	spare := r.Unhurried
	if spare == 0 || !Quick(now.Sub(r.Start), len(r.Keys)) || r.hurried {
		spare = Those(r.replies, wire.Pending)
		s.pace.spare.Store(uint32(spare))
	}
	s.pace.wonAt.Store(now.UnixNano())
	return spare
}

// SpareAt returns the nodes that need not hear at once of an attempt on some names made now.
func (s *Set) SpareAt(now time.Time, names int) node.Mask {
	// Another caller may have won since now was read.
	if !Quick(time.Duration(now.UnixNano()-s.pace.wonAt.Load()).Abs(), names) {
		return 0
	}
	return node.Mask(s.pace.spare.Load())
}

// Quick reports whether two calls on some names, d apart, follow in quick succession.
// It is false on a clock that stands still, which would never end the wait.
func Quick(d time.Duration, names int) bool { return 0 < d && d < node.RideWaitFor(names) }
