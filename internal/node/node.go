// Package node talks to one Redis node: it batches operations into one script,
// keeps track of whether the node may vote, and listens for wake-ups. It knows
// nothing of majorities.
package node

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/benbjohnson/clock"
	"github.com/redis/go-redis/v9"
)

// IOTimeout bounds each dial, write and read.
const IOTimeout = 2 * time.Second

// Config is what the nodes of one client have in common.
type Config struct {
	Clock      clock.Clock
	Client     string // a random id of ClientLen characters
	MaxTTL     time.Duration
	Quarantine time.Duration

	// Go starts a goroutine that the caller waits for after Stop.
	Go func(func() error)
	// Step, if set, is called where a node's goroutine may race with another.
	// Goroutines that can race and are not interchangeable give different lanes, all above zero.
	Step func(lane int)
	// Observe hears of every batch before its replies are delivered. An error
	// takes away the node's votes in that batch.
	Observe func(node int, report Report) error
}

// A Report describes one batch.
type Report struct {
	Took  time.Duration
	State *State // nil unless the batch checked the node
	Err   error  // why the batch failed or the node does not vote
}

// A Node is one voter, as one client sees it.
type Node struct {
	cfg       *Config
	index     int
	client    redis.UniversalClient
	ctx       context.Context
	cancel    context.CancelFunc
	wake      chan struct{} // one value for each idle sender that is to look at the queue
	listening atomic.Bool

	mu        sync.Mutex
	admission admission
	link      link
	queue     []*Op
	due       bool         // the queue holds an operation that is not waiting for company
	ride      *clock.Timer // ends that wait
	parked    []*Op        // releases that failed and will be sent again
	retry     *clock.Timer
	flights   []*flight
	inFlight  map[string]int // the names in overlapping flights
	idle      int            // senders that wait on wake
	coming    int            // senders that are about to look at the queue
	drained   chan struct{}  // set by Drain
	stopped   bool
}

// New returns the node with the given index. It sends nothing yet.
func New(cfg *Config, index int, client redis.UniversalClient, mode Mode) *Node {
	n := &Node{cfg: cfg, index: index, client: client, wake: make(chan struct{}, maxFlights), inFlight: map[string]int{}}
	n.link.poolSize = maxFlights
	if c, ok := client.(*redis.Client); ok {
		// The copy shares the caller's connections.
		n.client, n.link.poolSize = c.WithTimeout(IOTimeout), c.Options().PoolSize
	}
	n.ctx, n.cancel = context.WithCancel(context.Background())
	n.SetMode(mode)
	return n
}

// SetMode applies to the batches that are sent from now on.
func (n *Node) SetMode(mode Mode) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.admission.mode = mode
	n.admission.update(n.cfg, State{}, ErrUnmarked, n.cfg.Clock.Now())
}

// Patience returns how long an answer is worth waiting for when the caller
// could do without it.
func (n *Node) Patience(now time.Time) time.Duration {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.stalled(now) {
		return 0
	}
	return n.link.patience()
}

// Drain refuses all further work but releases. The channel is closed when
// those have reached the node, or it has failed to take them.
func (n *Node) Drain() <-chan struct{} {
	n.mu.Lock()
	drained := make(chan struct{})
	n.drained, n.due = drained, true
	reachable := n.link.answered() && !n.stalled(n.cfg.Clock.Now())
	n.unpark()
	refused := n.discard(func(op *Op) bool {
		tidies := op.verb == Leave || op.verb == Withdraw
		return op.needless(n.index) || op.verb != Release && (!tidies || !reachable)
	})
	n.dispatch()
	n.checkDrained()
	n.mu.Unlock()
	n.fail(refused, ErrStopped)
	return drained
}

// Stop fails what is still queued and ends the node's goroutines. One that is
// inside go-redis ends when that call returns.
func (n *Node) Stop() {
	n.mu.Lock()
	n.stopped = true
	n.unpark()
	refused := n.discard(func(*Op) bool { return true })
	n.mu.Unlock()
	n.cancel()
	n.fail(refused, ErrStopped)
}

func (n *Node) fail(ops []*Op, err error) {
	if len(ops) == 0 {
		return
	}
	reply := Failure(err)
	for _, op := range ops {
		n.deliver(op, reply)
	}
}

func (n *Node) deliver(op *Op, reply Reply) {
	op.hear(n.index, reply)
	n.step(delivering)
}

// An activity is what a goroutine is doing when it steps.
type activity int

const (
	delivering activity = iota + 1
	taking
	subscribing
)

func (n *Node) step(a activity) {
	if n.cfg.Step != nil {
		n.cfg.Step(n.index*int(subscribing) + int(a))
	}
}
