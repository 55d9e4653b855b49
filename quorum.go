package redlock

import (
	"context"
	"sync"
	"time"

	"github.com/benbjohnson/clock"
	"golang.org/x/sync/errgroup"

	"github.com/redlock/redlock/internal/node"
)

// voteTimeout bounds a round. It is below the I/O timeout, so that a round
// that gives up does not take a slow node's connection with it.
const voteTimeout = 1500 * time.Millisecond

// majority is taken of the configured nodes, whoever answers.
func majority(nodes int) int { return nodes/2 + 1 }

// A verdict is where a vote stands.
type verdict uint8

const (
	pending verdict = iota
	won
	lost
)

func tally(nodes, yes, no int) verdict {
	switch {
	case yes >= majority(nodes):
		return won
	case nodes-no < majority(nodes):
		return lost
	}
	return pending
}

// A census counts replies by outcome.
type census [node.Failed + 1]int

func takeCensus(replies []node.Reply) (c census) {
	for _, r := range replies {
		c[r.Outcome]++
	}
	return c
}

// commonest returns the key that most replies share, and how many do. Replies
// for which key returns false are left out.
func commonest[K comparable](replies []node.Reply, key func(node.Reply) (K, bool)) (best K, most int) {
	for i, r := range replies {
		k, ok := key(r)
		if !ok {
			continue
		}
		count := 1
		for _, other := range replies[i+1:] {
			if o, ok := key(other); ok && o == k {
				count++
			}
		}
		if count > most {
			best, most = k, count
		}
	}
	return best, most
}

// A quorum is the nodes of one Locker and the means to ask them all.
type quorum struct {
	clock    clock.Clock
	timeouts *alarms
	nodes    []*node.Node
	addrs    []string
	// group runs every batch on its way to a node. It has no context: one
	// node's failure must not cancel the others.
	group errgroup.Group
	// order makes all nodes see this client's operations in one order, which
	// keeps their counters and their choices alike.
	order sync.Mutex
}

// fanOut hands op to every node, whose batches then travel side by side on the
// errgroup. It calls refused for each node that does not take op.
func (q *quorum) fanOut(op *node.Op, refused func(int, node.Reply)) {
	var errs [node.MaxNodes]error
	q.order.Lock()
	for i, n := range q.nodes {
		errs[i] = n.Submit(op)
	}
	q.order.Unlock()
	for i, err := range errs[:len(q.nodes)] {
		if err != nil && refused != nil {
			refused(i, node.Failure(err))
		}
	}
}

// A judge says how much longer a round should listen.
type judge func(replies []node.Reply) hearing

type hearing uint8

const (
	listen hearing = iota // until the timeout
	linger                // the replies would do, but those of healthy nodes are worth a moment
	enough
)

// untilMajority is the judge of a round that only needs a majority to have done it.
func untilMajority(replies []node.Reply) hearing {
	c := takeCensus(replies)
	yes := c[node.OK] + c[node.Carried]
	switch tally(len(replies), yes, len(replies)-yes-c[node.Pending]) {
	case won:
		return enough
	case lost:
		return linger
	}
	return listen
}

// untilHealthy is the judge of a round that wants to hear all nodes that are well.
func untilHealthy(replies []node.Reply) hearing { return min(untilMajority(replies), linger) }

// A round is one operation on all nodes, and their replies up to its end.
type round struct {
	node.Op
	judge   judge
	tap     node.Sink       // hears all replies, also those after the end; may be nil
	abandon <-chan struct{} // ends it as its context does; may be nil
	alarm   alarm

	mu      sync.Mutex
	replies []node.Reply
	heard   int
	hearing hearing // replies no longer change once this is enough
	changed chan struct{}
}

// newBareRound returns a round that only listens, to operations which the caller sends.
func (q *quorum) newBareRound(now time.Time, j judge) *round {
	r := &round{judge: j, replies: make([]node.Reply, len(q.nodes)), changed: make(chan struct{}, 1)}
	r.Start, r.alarm.owner = now, r
	return r
}

func (q *quorum) newRound(spec node.Spec, keys []node.Key, value string, now time.Time, j judge) *round {
	r := q.newBareRound(now, j)
	r.Keys, r.Value, r.Deadline, r.Sink = keys, value, now.Add(voteTimeout), r
	r.SetSpec(spec)
	return r
}

// Hear implements node.Sink.
func (r *round) Hear(i int, reply node.Reply) {
	if r.tap != nil {
		r.tap.Hear(i, reply)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.hearing == enough {
		return
	}
	r.replies[i] = reply
	h := enough
	if r.heard++; r.heard < len(r.replies) {
		h = r.judge(r.replies)
	}
	// A lingering round may have been waiting for just this node, and a failure
	// means that the unhurried nodes are needed.
	if h > r.hearing || h == linger || reply.Outcome == node.Failed && r.Unhurried != 0 {
		r.hearing = max(h, r.hearing)
		poke(r.changed)
	}
}

func (r *round) ring() { r.end() }

func (r *round) end() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.hearing = enough
	poke(r.changed)
}

func poke(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// send starts a round.
func (q *quorum) send(r *round) { q.fanOut(&r.Op, r.Hear) }

// await returns a round's replies once its judge has heard enough, the timeout
// has passed since its start or ctx has ended. It relies on an alarm, because no
// context interrupts a read in go-redis.
func (q *quorum) await(ctx context.Context, r *round, timeout time.Duration) []node.Reply {
	q.timeouts.set(&r.alarm, r.Start, timeout)
	defer q.timeouts.clear(&r.alarm)
	var lingersSince time.Time
	for {
		select {
		case <-r.changed:
		case <-ctx.Done():
			r.end()
		case <-r.abandon:
			r.end()
		}
		unheard, h := r.unheard()
		for _, i := range unheard {
			q.nodes[i].Hurry()
		}
		if h == enough {
			return r.replies
		} else if h == listen {
			continue
		}
		now := q.clock.Now()
		if lingersSince.IsZero() {
			lingersSince = now
		}
		var patience time.Duration
		for _, i := range unheard {
			patience = max(patience, q.nodes[i].Patience(now))
		}
		if patience -= now.Sub(lingersSince); patience <= 0 {
			r.end()
			return r.replies
		}
		q.timeouts.set(&r.alarm, now, min(patience, timeout-now.Sub(r.Start)))
	}
}

func (r *round) unheard() (nodes []int, h hearing) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.hearing == enough {
		return nil, enough
	}
	for i, reply := range r.replies {
		if reply.Outcome == node.Pending {
			nodes = append(nodes, i)
		}
	}
	return nodes, r.hearing
}

// ask runs a whole round.
func (q *quorum) ask(ctx context.Context, spec node.Spec, keys []node.Key, value string, j judge) []node.Reply {
	r := q.newRound(spec, keys, value, q.clock.Now(), j)
	q.send(r)
	return q.await(ctx, r, voteTimeout)
}

// tell sends an operation whose replies do not matter.
func (q *quorum) tell(spec node.Spec, keys []node.Key, value string) {
	now := q.clock.Now()
	op := &node.Op{Keys: keys, Value: value, Start: now, Deadline: now.Add(voteTimeout)}
	op.SetSpec(spec)
	q.fanOut(op, nil)
}
