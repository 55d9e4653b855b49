package redlock

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"

	"github.com/redlock/redlock/internal/node"
)

// A client that locks leaves its roster, the list of its nodes, on each of
// them. Two clients whose rosters allow disjoint majorities could hold one name
// at once, so whoever sees such a roster refuses to lock.
//
// A member of a roster is a hash of its address and one of its server's
// identity, since clients may know one node by different addresses.
const (
	rosterLife = 3 * patrolEvery
	// An identity changes with a restart. It is enrolled only while it is
	// fresh, and only once no roster can still show the one before it.
	identityFreshFor   = 2 * patrolEvery
	identityKnownAfter = rosterLife + identityFreshFor

	hashLen       = 8
	memberLen     = 2 * hashLen
	unknownServer = "--------"
)

// disjoint reports whether the rosters certainly allow two majorities with no
// node in common. Members that may be the same node are taken to be.
func disjoint(a, b []string) bool {
	common := min(mayBeIn(a, b), mayBeIn(b, a))
	needed := func(roster []string) int { return max(0, majority(len(roster))-(len(roster)-common)) }
	return needed(a)+needed(b) <= common
}

// mayBeIn returns how many members of a may be in b.
func mayBeIn(a, b []string) (count int) {
	for _, x := range a {
		if slices.ContainsFunc(b, func(y string) bool {
			return x[:hashLen] == y[:hashLen] || x[hashLen:] == y[hashLen:] || x[hashLen:] == unknownServer || y[hashLen:] == unknownServer
		}) {
			count++
		}
	}
	return count
}

func parseRoster(text string) (members []string) {
	for ; len(text) >= memberLen; text = text[memberLen:] {
		members = append(members, text[:memberLen])
	}
	return members
}

// rosterOf lists the nodes, with the identities that the probes vouch for.
func rosterOf(addrs []string, probes []node.Reply) []string {
	hash := func(s string) string { return fmt.Sprintf("%08x", crc32.ChecksumIEEE([]byte(s))) }
	members := make([]string, len(addrs))
	for i, addr := range addrs {
		members[i] = hash(addr) + unknownServer
		if i >= len(probes) || probes[i].Outcome != node.OK || errors.Is(probes[i].Err(), node.ErrUnmarked) {
			continue // an unmarked node's marker is that of an earlier process
		}
		if s := probes[i].Detail.State; s.ID != "" && (s.Reason == "founded" || s.Now-s.Since > identityKnownAfter.Microseconds()) {
			members[i] = hash(addr) + hash(s.Server)
		}
	}
	slices.Sort(members)
	return members
}

// currentRoster needs admission.mu.
func (l *Locker) currentRoster() []string {
	if a := &l.admission; a.roster != nil && remaining(a.rosterAt.Add(identityFreshFor), l.clock.Now()) > 0 {
		return a.roster
	}
	return rosterOf(l.addrs, nil)
}

// enrol comes before every attempt. A client that only inspects leaves no roster.
func (l *Locker) enrol() error {
	if err := l.admission.fault(); err != nil {
		return err
	}
	if !l.admission.enrolled.Load() && !l.admission.enrolled.Swap(true) {
		l.sendProbe(untilAll)
	}
	return nil
}

func (l *Locker) withdraw() {
	a := &l.admission
	a.mu.Lock()
	defer a.mu.Unlock()
	a.enrolled.Store(false)
	l.replaceEntry("")
}

// replaceEntry needs admission.mu.
func (l *Locker) replaceEntry(entry string) {
	if old := l.admission.entry; old != "" && old != entry {
		l.tell(node.Spec{Verb: node.Withdraw}, nil, old)
	}
	l.admission.entry = entry
}

// probe checks every node, reads the rosters there and refreshes this client's.
func (l *Locker) probe(ctx context.Context, j judge) []node.Reply {
	r := l.sendProbe(j)
	probes := l.await(ctx, r, voteTimeout)
	l.admission.mu.Lock()
	l.admission.roster, l.admission.rosterAt = rosterOf(l.addrs, probes), r.Start
	l.admission.mu.Unlock()
	// A newcomer thus finds a conflict before its roster can show it to others.
	for i, r := range probes {
		rosterCheck{l}.Hear(i, r)
	}
	return probes
}

func (l *Locker) sendProbe(j judge) *round {
	a, spec := &l.admission, node.Spec{Verb: node.Probe}
	a.mu.Lock()
	if a.enrolled.Load() {
		spec.Life = rosterLife
		l.replaceEntry(strings.Join(l.currentRoster(), "") + " " + l.id)
	}
	r := l.newRound(spec, nil, a.entry, l.clock.Now(), j)
	a.mu.Unlock()
	r.tap = rosterCheck{l}
	l.send(r)
	return r
}

type rosterCheck struct{ *Locker }

// Hear compares the rosters on node i with this client's.
func (c rosterCheck) Hear(i int, probe node.Reply) {
	if probe.Outcome != node.OK {
		return
	}
	a := &c.admission
	a.mu.Lock()
	defer a.mu.Unlock()
	defer a.updateFault()
	mine := c.currentRoster()
	a.nodes[i].rosterFault = nil
	for _, text := range probe.Detail.Rosters {
		if theirs := parseRoster(text); len(theirs) > 0 && disjoint(mine, theirs) {
			a.nodes[i].rosterFault = invalidf("%s also serves a client with another list of nodes (it has %d, this one %d), and each could win a majority "+
				"without the other; give all clients the same nodes, and change the list by one node at a time", c.addrs[i], len(theirs), len(mine))
			a.enrolled.Store(false)
			c.replaceEntry("") // so that it does not stop the others in turn
		}
	}
}
