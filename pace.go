package redlock

import (
	"sync/atomic"
	"time"

	"github.com/redlock/redlock/internal/node"
)

// pace saves batches for a caller that locks in quick succession. Each call
// waits only for a majority, so the other nodes can have several calls at once,
// up to node.RideWait later. If the majority falters, they are heard after that.
type pace struct {
	spare atomic.Uint32 // the nodes that the latest grant did not wait for
	start atomic.Int64  // of its attempt
}

// noteGrant returns the nodes that a grant did not wait for.
func (p *pace) noteGrant(votes []node.Reply, start time.Time) (spare node.Set) {
	for i, vote := range votes {
		if vote.Outcome == node.Pending {
			spare = spare.With(i)
		}
	}
	p.spare.Store(uint32(spare))
	p.start.Store(start.UnixNano())
	return spare
}

// spareAt returns the nodes that need not hear at once of an attempt made now.
func (p *pace) spareAt(now time.Time) node.Set {
	if !quick(time.Duration(now.UnixNano() - p.start.Load())) {
		return 0
	}
	return node.Set(p.spare.Load())
}

// quick is false on a clock that stands still, which would never end the wait.
func quick(d time.Duration) bool { return 0 < d && d < time.Millisecond }
