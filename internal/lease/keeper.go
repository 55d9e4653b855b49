// Package lease keeps what the nodes have granted: its deadline, its renewal and
// repair, and its release.
//
// A lease has no goroutine or timer of its own. All alarms ring on one goroutine
// and replies arrive on the nodes' senders, so nothing that hears either may block.
package lease

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/redlock/redlock/internal/nodeset"
	"github.com/redlock/redlock/internal/random"
	"github.com/redlock/redlock/internal/timer"
	"github.com/redlock/redlock/internal/wire"
)

// Config is what the leases of one quorum have in common.
type Config struct {
	Nodes  *nodeset.Set
	Random *random.Source
	MaxTTL time.Duration
	// Validity is how long a holder may count on an entry with a TTL, and
	// Outlasting how long a node must wait for a time to have passed on any client.
	Validity, Outlasting func(time.Duration) time.Duration
	Line                 Line
	// Report hears of each release and each loss. It may be nil.
	Report func(Event)
}

// A Line knows the callers in this process that wait for a lock.
type Line interface {
	HasLine(keys []wire.Key, limit int) bool
	// PassOn has the first of them make an attempt at once, or else hurries the nodes.
	PassOn(keys []wire.Key, owner string)
}

// An Event is the release or the loss of a hold.
type Event struct {
	Context context.Context // of the call that acquired it
	Lost    bool
	Name    string
	Token   int64
	Held    time.Duration
	Err     error
}

// Terms are what a caller asks for.
type Terms struct {
	Keys                         []wire.Key // distinct; the first is the name of the call
	Label                        string
	TTL, Grace, MinHold, MaxHold time.Duration
	Limit                        int // as in wire.Spec
	Fixed                        bool
	Resumes                      string // the owner whose lease this takes over, if any
}

// Name returns the name of the call.
func (t *Terms) Name() string { return t.Keys[0].Name }

// A Keeper looks after the holds on one quorum.
type Keeper struct {
	Config
	alarms  *timer.Alarms // apart from those of rounds, so that a wave of renewals delays no timeout
	backlog backlog

	mu     sync.Mutex
	holds  []*Hold // the valid ones; each knows its place here
	closed bool
}

// NewKeeper returns a Keeper without holds.
func NewKeeper(cfg Config) *Keeper {
	return &Keeper{
		Config: cfg, alarms: timer.NewAlarms(cfg.Nodes.Clock),
		backlog: backlog{nodes: cfg.Nodes, room: semaphore.NewWeighted(maxRenewing)},
	}
}

// Close ends all holds with errs.ErrClosed. Their entries stay until they are released or expire.
func (k *Keeper) Close() {
	k.mu.Lock()
	holds := k.holds
	k.holds, k.closed = nil, true
	k.mu.Unlock()
	for _, h := range holds {
		h.close()
	}
	k.alarms.Tidy()
}

// remember adds h to the holds that Close ends, unless Close has begun.
func (k *Keeper) remember(h *Hold) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	if !k.closed {
		h.index, k.holds = len(k.holds), append(k.holds, h)
	}
	return !k.closed
}

func (k *Keeper) forget(h *Hold) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if last := len(k.holds) - 1; !k.closed {
		k.holds[h.index], k.holds[last].index = k.holds[last], h.index
		k.holds[last], k.holds = nil, k.holds[:last]
	}
}
