// Package node talks to one voter. It gathers requests into batches, sees to it
// that votes come only from a checked server that the authority has named, and
// listens for wake-ups. It knows nothing of majorities.
package node

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/redlock/redlock/internal/transport"
	"github.com/redlock/redlock/internal/wire"
)

// Bound is how long after its start a round counts votes. A rejoin relies on all
// clients using the same, so it is part of the protocol.
const Bound = 1500 * time.Millisecond

// ErrStopped is the reply of a node whose Locker is closed.
var ErrStopped = errors.New("the locker is closed")

// Config is what the nodes of one quorum have in common.
type Config struct {
	wire.Settings
	Clock     clock.Clock
	Client    string // a random id of wire.ClientLen characters
	Namespace string
	Window    time.Duration // how long the authority's naming of a server stands
	Overseer  Overseer
	Alone     bool // the quorum has one node

	// Go starts a goroutine that the caller waits for after Stop.
	Go func(func())
}

// An Overseer looks after all the nodes of a quorum.
type Overseer interface {
	// Mode says how the next batch is to treat the node's marker.
	Mode() wire.Mode
	// Observe hears of every batch before its replies are delivered. An error
	// takes away the node's votes in that batch.
	Observe(node int, report Report) (veto error)
}

// A Report describes one batch.
type Report struct {
	Sent, Landed time.Time
	Check        *wire.Check // nil unless the batch checked the node
	Err          error       // why the batch failed
}

// A Node is one voter, as one client sees it.
type Node struct {
	transport.Voter
	Keyspace *wire.Keyspace

	cfg       *Config
	index     int
	ctx       context.Context
	cancel    context.CancelFunc
	wake      chan struct{} // one value for each idle sender that is to look at the queue
	listening atomic.Bool
	// epoch counts the batches that were given up on and may still run. The node
	// refuses those once it has seen a later epoch.
	epoch atomic.Int64

	mu        sync.Mutex
	trust     trust
	naming    naming
	link      link
	urgent    []*Request
	queue     []*Request
	missed    []byte // see cancelOut
	due       due
	ride      *clock.Timer // ends the wait of unhurried requests
	parked    []*Request   // releases that failed and will be sent again
	retry     *clock.Timer
	flights   []*flight
	carrier   *flight        // for the next caller that carries its own batch; nil while one does
	usedAt    time.Time      // when a batch last had an operation on a name
	lastBatch int            // its number of requests
	inFlight  map[string]int // the names in overlapping flights
	idle      int            // senders that wait on wake
	coming    int            // senders that are about to look at the queue
	drained   chan struct{}  // set by Drain
	stopped   bool
}

// New returns the node with the given index. It sends nothing yet.
func New(cfg *Config, index int, voter transport.Voter) *Node {
	n := &Node{
		Voter: voter, Keyspace: wire.NewKeyspace(cfg.Namespace, voter.Tag, voter.DB),
		cfg: cfg, index: index, wake: make(chan struct{}, maxFlights), inFlight: map[string]int{},
	}
	n.carrier = n.newFlight()
	n.ctx, n.cancel = context.WithCancel(context.Background())
	return n
}

// Patience returns how long an answer is worth waiting for when the caller
// could do without it.
func (n *Node) Patience(now time.Time) time.Duration {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.stalled(now) {
		return 0
	}
	if len(n.naming.waiting) > 0 {
		return 4 * n.link.patience() // a new connection takes several round trips
	}
	return n.link.patience()
}

// UsedSince reports whether an operation on a name has been sent since a time.
func (n *Node) UsedSince(t time.Time) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.usedAt.After(t)
}

// Drain refuses all further work but releases. The channel is closed when
// those have reached the node, or it has failed to take them.
func (n *Node) Drain() <-chan struct{} {
	n.mu.Lock()
	drained := make(chan struct{})
	n.drained, n.due = drained, dueAll
	reachable := n.link.answered() && !n.stalled(n.cfg.Clock.Now())
	n.unpark()
	refused := n.discard(func(r *Request) bool {
		return r.needless(n.index) || !r.Verb.Undoes() && (!r.Verb.Tidies() || !reachable)
	})
	n.dispatch()
	n.checkDrained()
	n.mu.Unlock()
	n.fail(refused, ErrStopped)
	return drained
}

// Stop fails what is still queued, closes the connections, and so ends the node's goroutines.
func (n *Node) Stop() error {
	n.mu.Lock()
	n.stopped = true
	n.unpark()
	if n.ride != nil {
		n.ride.Stop()
	}
	refused := n.discard(func(*Request) bool { return true })
	n.mu.Unlock()
	n.cancel()
	n.fail(refused, ErrStopped)
	return n.Close()
}

func (n *Node) fail(requests []*Request, err error) {
	if len(requests) == 0 {
		return
	}
	reply := wire.Failure(err)
	for _, r := range requests {
		r.hear(n.index, reply)
	}
}

// explain puts an error of the transport into words for this kind of voter.
func (n *Node) explain(err error) error {
	if err = wire.Explain(err); errors.Is(err, wire.ErrElsewhere) && n.Tag == "" {
		return wire.ErrInCluster
	}
	return err
}

// Info reads sections of the server's INFO.
func (n *Node) Info(ctx context.Context, sections ...string) (wire.Info, error) {
	replies, err := n.DoAll(ctx, infoCommands(sections...)...)
	return joinInfo(replies), err
}

func infoCommands(sections ...string) (commands [][]any) {
	for _, section := range sections {
		commands = append(commands, []any{"info", section})
	}
	return commands
}

func joinInfo(replies []any) (info wire.Info) {
	for _, reply := range replies {
		text, _ := reply.(string)
		info += wire.Info(text)
	}
	return info
}
