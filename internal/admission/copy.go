package admission

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/redlock/redlock/internal/node"
	"github.com/redlock/redlock/internal/timer"
	"github.com/redlock/redlock/internal/vote"
	"github.com/redlock/redlock/internal/wire"
)

// A node gets a copy of its peers' entries for one of two reasons. In quarantine,
// a copy of all lets it rejoin early. Once it votes, a copy of the long ones fills
// in what it missed, if it sat out its quarantine or is new to the list.
// Any client may copy, and one that dies halfway harms nothing.

// pageSize is small, since nobody asked for the copy and the peers have locks to serve.
const pageSize = 128

var errChanged = errors.New("a node changed during the copy")

// startCopies returns a channel for each fill that it starts, which is closed at its end.
func (a *Admission) startCopies(probes []wire.Reply) (fills []chan struct{}) {
	for i, probe := range probes {
		rejoins := quarantined(probe) && !probe.Detail.Check.Sealed()
		if !rejoins && !a.needsFill(i, probe) {
			continue
		}
		c := &copier{Admission: a, target: i, marker: probe.Detail.Check.ID, rejoins: rejoins}
		if !c.choosePeers(probes) || !a.reserve(i) {
			continue
		}
		done := make(chan struct{})
		if !rejoins {
			fills = append(fills, done)
		}
		a.nodes.Go(func() {
			defer close(done)
			c.finish(c.run())
		})
	}
	return fills
}

// needsFill reports a voting node that has had no copy for this client's list.
func (a *Admission) needsFill(i int, probe wire.Reply) bool {
	if a.cfg.Plain || !vote.Voting(probe) || len(a.standings) == 1 || slices.Contains(probe.Detail.Ledger.FilledFor, a.list()) {
		return false
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.standings[i].filledFor != probe.Detail.Check.ID
}

func (a *Admission) reserve(i int) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	free := !a.standings[i].copying
	a.standings[i].copying = true
	return free
}

// A copier makes one copy.
type copier struct {
	*Admission
	target  int
	marker  string // the target's; the copy is void under any other
	rejoins bool

	peers      []int
	hasLong    bool // some peer has long entries
	hasRevoked bool
	hasStale   bool // the target has long entries from before its quarantine
	highest    int64
	namedSince time.Time
}

// choosePeers picks as many voting peers as make a majority of all nodes. Any
// lease that was won with the target's vote is then on one of them.
func (c *copier) choosePeers(probes []wire.Reply) (enough bool) {
	need := vote.Majority(len(probes))
	if !c.rejoins {
		need = min(need, len(probes)-1)
	}
	c.peers = nil
	for i, probe := range probes {
		if i == c.target {
			c.hasStale = probe.Outcome == wire.OK && probe.Detail.Ledger.HasLong && probe.Detail.Check.Reason != "empty"
		} else if vote.Voting(probe) {
			ledger := probe.Detail.Ledger
			c.hasLong, c.hasRevoked = c.hasLong || ledger.HasLong, c.hasRevoked || ledger.HasRevoked
			c.peers, c.highest = append(c.peers, i), max(c.highest, ledger.Floor, ledger.Highest)
		}
	}
	// A fill reads all peers, since under an earlier list an entry may have been on only one.
	if c.rejoins {
		c.peers = c.peers[:min(need, len(c.peers))]
	}
	return len(c.peers) >= need
}

func (c *copier) run() error {
	if c.rejoins {
		if err := c.awaitRounds(); err != nil {
			return err
		}
	}
	c.namedSince = c.nodes.Clock.Now()
	if c.rejoins || c.hasLong {
		if err := c.copyEntries(); err != nil {
			return err
		}
	}
	_, err := c.write(c.spec(wire.Copied).Op(nil, fmt.Sprintf("%d %s %t", c.highest, c.list(), c.rejoins)))
	return err
}

// awaitRounds waits until every round in which the target may have voted is
// decided, by this client's own clock, and then looks at the peers again.
func (c *copier) awaitRounds() error {
	c.mu.Lock()
	s := c.standings[c.target]
	c.mu.Unlock()
	if s.check.ID != c.marker {
		return errChanged
	}
	due := s.markedAt.Add(c.cfg.Outlasting(c.cfg.Window + node.Bound))
	if err := c.nodes.Sleep(c.nodes.Life, max(1, due.Sub(c.nodes.Clock.Now())), nil); err != nil {
		return err
	}
	if probes := c.Probe(c.nodes.Life, untilHealthy); !quarantined(probes[c.target]) || !c.choosePeers(probes) {
		return errChanged
	}
	return nil
}

func (c *copier) finish(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := &c.standings[c.target]
	if s.copying = false; err == nil {
		s.filledFor = c.marker
	}
	if err == nil && c.rejoins { // its counters now differ from the others'
		s.troubled = true
		timer.Poke(c.trouble)
	}
}

func (c *copier) copyEntries() error {
	if _, err := c.write(); err != nil { // from now on the target notes releases
		return err
	}
	for cursor := wire.FirstPage; c.rejoins && c.hasStale; {
		replies, err := c.write(c.spec(wire.Trim).Op(nil, cursor))
		if err != nil {
			return err
		}
		if cursor = replies[0].Detail.Page.Cursor; cursor == wire.FirstPage {
			break
		}
	}

	passes := []time.Duration{0} // each copies the entries that last for longer
	if !c.rejoins {
		passes[0] = c.cfg.MaxTTL
	}
	if c.hasLong && c.hasRevoked { // a long entry that one peer has failed to revoke must be cut
		const noEntry = 365 * 24 * time.Hour
		passes = slices.Insert(passes, 0, noEntry)
	}
	for _, longerThan := range passes {
		for _, peer := range c.peers {
			if err := c.copyPeer(peer, longerThan); err != nil {
				return err
			}
		}
	}
	return nil
}

// copyPeer copies a page at a time. All pages must come from one voting marker,
// on a server that the authority has named since the copy began.
func (c *copier) copyPeer(peer int, longerThan time.Duration) error {
	marker, scan := "", wire.Spec{Verb: wire.Scan, TTL: longerThan, Limit: pageSize}
	for cursor := wire.FirstPage; ; {
		replies, err := c.nodes.AskNode(c.nodes.Life, peer, c.namedSince, scan.Op(nil, cursor))
		if err != nil {
			return err
		}
		read := replies[0]
		if !vote.Voting(read) || marker != "" && marker != read.Detail.Check.ID {
			return errChanged
		}
		page := read.Detail.Page
		marker, c.highest = read.Detail.Check.ID, max(c.highest, page.Highest)

		var imports []wire.Op
		for _, revoked := range page.Revoked {
			imports = append(imports, c.spec(wire.ImportRevoked).Op(nil, revoked))
		}
		for i, name := range page.Names {
			imports = append(imports, c.spec(wire.Import).Op([]wire.Key{wire.NewKey(name)}, page.Entries[i]))
		}
		if _, err := c.write(imports...); err != nil {
			return err
		}
		if cursor = page.Cursor; cursor == wire.FirstPage {
			return nil
		}
	}
}

func (c *copier) spec(verb wire.Verb) wire.Spec {
	return wire.Spec{Verb: verb, TTL: c.cfg.Outlasting(c.cfg.MaxTTL), Ticket: c.marker}
}

// write runs operations on the target, after a claim that keeps other clients
// from doing the same work.
func (c *copier) write(ops ...wire.Op) ([]wire.Reply, error) {
	if c.Mode() != wire.Mark {
		return nil, errChanged
	}
	claim := c.spec(wire.Claim).Op(nil, c.nodes.Client)
	replies, err := c.nodes.AskNode(c.nodes.Life, c.target, time.Time{}, append([]wire.Op{claim}, ops...)...)
	if err != nil {
		return nil, err
	} else if !all(replies, vote.Agreed) {
		return nil, errChanged
	}
	return replies[1:], nil
}
