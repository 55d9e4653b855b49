package admission

import (
	"fmt"
	"hash/crc32"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redlock/redlock/internal/errs"
	"github.com/redlock/redlock/internal/node"
	"github.com/redlock/redlock/internal/nodeset"
	"github.com/redlock/redlock/internal/timer"
	"github.com/redlock/redlock/internal/vote"
	"github.com/redlock/redlock/internal/wire"
)

// A client that locks leaves its roster, the list of its nodes, on each of them.
// Two clients whose rosters allow disjoint majorities could hold one name at
// once, so whoever sees such a roster refuses to lock. A roster also shows a
// client that an address has moved on while its own DNS still gives the old server.
const (
	rosterLife = 6 * time.Second
	// A server's identity changes with a restart. It tells two nodes apart only
	// while it is fresh, and once no roster can still show the one before it.
	identityFreshFor   = 4 * time.Second
	identityKnownAfter = rosterLife + identityFreshFor
)

// A member is one node of a roster. Clients may know a node by different
// addresses, so it has a hash of the server's identity too.
type member struct {
	addr, server string
	since        int64 // of the server's marker, in Unix milliseconds; zero if unknown
	settled      bool  // the identity tells it apart from other nodes
}

func hash(s string) string { return fmt.Sprintf("%08x", crc32.ChecksumIEEE([]byte(s))) }

func formatRoster(roster []member) string {
	texts := make([]string, len(roster))
	for i, m := range roster {
		texts[i] = fmt.Sprintf("%s/%s/%d/%t", m.addr, m.server, m.since, m.settled)
	}
	slices.Sort(texts)
	return strings.Join(texts, ",")
}

func parseRoster(text string) (roster []member) {
	for text := range strings.SplitSeq(text, ",") {
		if f := strings.Split(text, "/"); len(f) == 4 {
			since, _ := strconv.ParseInt(f[2], 10, 64) // zero is unknown
			roster = append(roster, member{f[0], f[1], since, f[3] == "true"})
		}
	}
	return roster
}

// disjoint reports whether the rosters certainly allow two majorities with no
// node in common. Members that may be the same node are taken to be.
func disjoint(a, b []member) bool {
	common := min(mayBeIn(a, b), mayBeIn(b, a))
	needed := func(roster []member) int { return max(0, vote.Majority(len(roster))-(len(roster)-common)) }
	return needed(a)+needed(b) <= common
}

// mayBeIn returns how many members of a may be in b.
func mayBeIn(a, b []member) (count int) {
	for _, x := range a {
		if slices.ContainsFunc(b, func(y member) bool { return x.addr == y.addr || x.server == y.server || !x.settled || !y.settled }) {
			count++
		}
	}
	return count
}

// roster returns this client's, in the order of its nodes. It needs a.mu.
func (a *Admission) roster(now time.Time) []member {
	roster := make([]member, len(a.standings))
	for i, s := range a.standings {
		n := a.nodes.Nodes[i]
		roster[i].addr = hash(n.Name)
		if !s.agreedAt.IsZero() && timer.Remaining(s.agreedAt.Add(identityFreshFor), now) > 0 && s.check.ID != "" {
			settled := s.check.Reason == "founded" || s.check.Now.Sub(s.check.Since) > identityKnownAfter
			roster[i] = member{roster[i].addr, hash(identity(s.check, n.Tag)), s.check.Since.UnixMilli(), settled}
		}
	}
	return roster
}

// Enrol comes before every attempt, and returns the Fault. A client that only inspects leaves no roster.
func (a *Admission) Enrol() error {
	if err := a.Fault(); err != nil {
		return err
	}
	if !a.enrolled.Load() && !a.enrolled.Swap(true) {
		a.nodes.Send(a.newProbe(nodeset.UntilAll))
		if a.dozing.Load() {
			timer.Poke(a.trouble)
		}
	}
	return nil
}

// Withdraw takes this client's roster off the nodes.
func (a *Admission) Withdraw() {
	if a.enrolled.Swap(false) {
		a.nodes.FanOut(a.nodes.NewRequest(wire.Spec{Verb: wire.Withdraw}.Op(nil, a.nodes.Client), nil), 0, nil)
	}
}

// newProbe makes a round that checks the nodes, reads the rosters there and refreshes this client's.
func (a *Admission) newProbe(judge nodeset.Judge) *nodeset.Round {
	spec, value, now := wire.Spec{Verb: wire.Probe}, "", a.nodes.Clock.Now()
	if a.enrolled.Load() && a.Fault() == nil {
		a.mu.Lock()
		spec.Life, value = rosterLife, a.nodes.Client+" "+formatRoster(a.roster(now))
		a.mu.Unlock()
	}
	r := a.nodes.NewRound(spec.Op(nil, value), now, judge)
	r.Also = node.SinkFunc(a.hearRosters)
	return r
}

func (a *Admission) hearRosters(i int, probe wire.Reply) {
	if probe.Outcome == wire.OK && a.compareRosters(i, probe.Detail.Ledger.Rosters) {
		a.Withdraw() // so that it does not stop the others in turn
	}
}

// compareRosters takes in the rosters on node i, and reports whether any is in conflict with this client's.
func (a *Admission) compareRosters(i int, texts []string) (conflict bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	defer a.reconsider()
	now := a.nodes.Clock.Now()
	a.standings[i].rosters = a.standings[i].rosters[:0]
	for _, text := range texts {
		a.standings[i].rosters = append(a.standings[i].rosters, parseRoster(text))
	}
	// This probe may also have told apart two nodes that could have been one.
	mine := a.roster(now)
	for j := range a.standings {
		s := &a.standings[j]
		s.rosterFault = nil
		for _, theirs := range s.rosters {
			if len(theirs) > 0 && disjoint(mine, theirs) {
				conflict = true
				s.rosterFault = errs.Invalidf("%s also serves a client with another list of nodes (it has %d, this one %d), and each could win a "+
					"majority without the other; give all clients the same nodes, and change the list by one node at a time",
					a.nodes.Nodes[j].Name, len(theirs), len(mine))
			} else if j == i && len(mine) >= 3 {
				a.noteSuccessors(mine, theirs, now)
			}
		}
	}
	return conflict
}

// noteSuccessors looks in another client's roster for newer servers at this client's addresses.
func (a *Admission) noteSuccessors(mine, theirs []member, now time.Time) {
	for _, their := range theirs {
		i := slices.IndexFunc(mine, func(m member) bool { return m.addr == their.addr })
		// Behind tunnels, one address may well be different nodes for two clients.
		known := slices.ContainsFunc(mine, func(m member) bool { return m.server == their.server })
		if i >= 0 && !known && mine[i].since > 0 && their.since > mine[i].since {
			a.standings[i].successor, a.standings[i].successorUntil = their, now.Add(rosterLife)
		}
	}
}

// superseded returns the veto on a server that is older than one which another client has seen in its place.
func (s *standing) superseded(tag string, now time.Time) error {
	if !s.agreedAt.IsZero() && now.Before(s.successorUntil) &&
		s.check.Since.UnixMilli() < s.successor.since && hash(identity(s.check, tag)) != s.successor.server {
		return node.ErrSuperseded
	}
	return nil
}

// list names this client's list of nodes.
func (a *Admission) list() string {
	var names []string
	for _, n := range a.nodes.Nodes {
		names = append(names, n.Name)
	}
	slices.Sort(names)
	return hash(strings.Join(names, " "))
}
