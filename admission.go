package redlock

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redlock/redlock/internal/node"
)

// patrolEvery is how often a Locker touches each node, so that a quarantine
// starts when the loss happens and not when a lock is next wanted.
const patrolEvery = 2 * time.Second

// admission is what a Locker knows of its nodes' fitness to vote.
type admission struct {
	disagreement atomic.Pointer[error] // the first fault of any node
	enrolled     atomic.Bool           // the nodes have been sent this client's roster

	mu       sync.Mutex
	nodes    []standing
	sawVoter bool
	roster   []string // as of the latest probe
	rosterAt time.Time
	entry    string // the roster as enrolled
}

type standing struct {
	server     string    // the latest identity seen at the address
	bindsUntil time.Time // the last that a vote from it can count
	news       string    // the gist of what the hooks last heard
	// Faults that make every lock unsafe, not only this node's vote.
	fault, rosterFault error
}

// fault returns why this client must not lock at all, if there is a reason.
func (a *admission) fault() error {
	if err := a.disagreement.Load(); err != nil {
		return *err
	}
	return nil
}

func (a *admission) updateFault() {
	for _, s := range a.nodes {
		for _, err := range [...]error{s.fault, s.rosterFault} {
			if err != nil {
				a.disagreement.Store(&err)
				return
			}
		}
	}
	a.disagreement.Store(nil)
}

// observe is node.Config.Observe.
func (l *Locker) observe(i int, report node.Report) (veto error) {
	if l.cfg.hooks != nil {
		event := Event{Kind: EventNodeReply, Node: l.addrs[i], Duration: report.Took}
		if report.State == nil {
			event.Err = report.Err
		}
		l.emit(context.Background(), event)
	}
	if report.State == nil && report.Err == nil {
		return nil
	}
	veto, changed := l.record(i, report)
	if changed && l.cfg.hooks != nil && l.life.Err() == nil {
		o := outcomeOf(l.addrs[i], node.Failure(errors.Join(report.Err, veto)))
		l.emit(context.Background(), Event{Kind: EventNodeState, Node: o.Addr, Duration: o.Quarantine, Err: o.Err})
	}
	return veto
}

func (l *Locker) record(i int, report node.Report) (veto error, changed bool) { //nolint:revive // the veto is a result, not a failure
	a, addrs, now := &l.admission, l.addrs, l.clock.Now()
	a.mu.Lock()
	defer a.mu.Unlock()
	defer a.updateFault()
	s, news := &a.nodes[i], "failed"
	s.fault = nil
	if report.State == nil {
		s.rosterFault = nil // or a node that is gone would block this client for ever
	} else {
		s.server, s.bindsUntil = report.State.Server, now.Add(l.cfg.maxTTL+2*patrolEvery)
		news = fmt.Sprintf("%s %T", report.State.ID, report.Err)
		a.sawVoter = a.sawVoter || report.Err == nil
	}
	for j, other := range a.nodes {
		if j != i && report.State != nil && s.server != "" && other.server == s.server && now.Before(other.bindsUntil) {
			veto = fmt.Errorf("%w: it is the same server as %s, and would vote twice; give each server once", node.ErrDisagrees, addrs[j])
		}
	}
	if err := errors.Join(veto, report.Err); errors.Is(err, node.ErrDisagrees) {
		s.fault = invalidf("%s: %w", addrs[i], err)
	}
	if errors.Is(report.Err, node.ErrUnmarked) {
		return veto, false
	}
	changed, s.news = s.news != news, news
	return veto, changed
}

// join makes first contact.
func (l *Locker) join(ctx context.Context) error {
	// The first look writes nothing, so that a client with the wrong MaxTTL
	// does not leave it on a node that happens to be empty.
	probes := l.probe(ctx, untilAdmitted)
	if l.cfg.changeMaxTTL {
		if err := l.changeMaxTTL(ctx, probes); err != nil {
			return err
		}
		probes = l.probe(ctx, untilAll)
	}
	if err := l.unfit(ctx, probes); err != nil || l.cfg.plain {
		return err
	}

	for _, n := range l.nodes {
		n.SetMode(node.Mark)
	}
	probes = l.admit(ctx, probes)
	// The word counts only now, so slow nodes get more than one chance.
	for range 3 {
		if l.cfg.newNodes && voters(probes) == 0 && slices.ContainsFunc(probes, silent) && ctx.Err() == nil {
			probes = l.admit(ctx, l.probe(ctx, untilAdmitted))
		}
	}
	return l.unfit(ctx, probes)
}

// admit marks the nodes that need it, founds them if it may, and returns the latest probes.
func (l *Locker) admit(ctx context.Context, probes []node.Reply) []node.Reply {
	again := untilAll
	if slices.ContainsFunc(probes, silent) {
		again = untilAdmitted
	}
	if slices.ContainsFunc(probes, func(r node.Reply) bool { return errors.Is(r.Err(), node.ErrUnmarked) }) {
		probes = l.probe(ctx, again)
	}
	if l.found(ctx, probes, l.cfg.newNodes) {
		probes = l.probe(ctx, again)
	}
	for pause := firstPause; pause < time.Second && foundingUnderWay(probes) && l.sleep(ctx, pause, nil) == nil; pause *= 2 {
		probes = l.probe(ctx, again)
	}
	return probes
}

func silent(r node.Reply) bool {
	return r.Outcome == node.Pending || errors.Is(r.Err(), node.ErrSilent)
}

func untilAll([]node.Reply) hearing { return listen }

// untilAdmitted is the judge of a probe.
func untilAdmitted(probes []node.Reply) hearing {
	if takeCensus(probes)[node.OK] >= majority(len(probes)) && voters(probes) > 0 {
		return linger
	}
	return listen // founding needs every node
}

func voters(probes []node.Reply) (count int) {
	for _, r := range probes {
		if r.Outcome == node.OK && r.Err() == nil {
			count++
		}
	}
	return count
}

// unfit returns the error of New for nodes that are configured wrongly.
func (l *Locker) unfit(ctx context.Context, probes []node.Reply) error {
	for _, r := range probes {
		switch err := r.Err(); {
		case errors.Is(err, node.ErrDenied):
			return l.refusal(ErrDenied, "", withoutUnmarked(probes))
		case errors.Is(err, node.ErrUnfit), errors.Is(err, node.ErrDisagrees):
			return l.refusal(ErrInvalid, "", withoutUnmarked(probes))
		}
	}
	if err := l.admission.fault(); err != nil {
		return err
	}
	if errors.Is(ctx.Err(), context.Canceled) {
		return withContext(ctx.Err(), nil)
	}
	return nil
}

func withoutUnmarked(probes []node.Reply) []node.Reply {
	probes = slices.Clone(probes)
	for i, r := range probes {
		if errors.Is(r.Err(), node.ErrUnmarked) {
			probes[i] = node.Reply{Outcome: node.OK}
		}
	}
	return probes
}

// found ends the quarantine of all nodes, if they all answer, none votes, and
// none can have forgotten a lease that is still valid. It reports whether it tried.
func (l *Locker) found(ctx context.Context, probes []node.Reply, word bool) bool {
	l.admission.mu.Lock()
	// Who has seen these addresses vote knows that old, empty servers behind
	// them are not the ones that gave the leases.
	firstContact := !l.admission.sawVoter
	l.admission.mu.Unlock()

	var base int64
	for _, r := range probes {
		if _, quarantined := errors.AsType[*node.Quarantine](r.Err()); !quarantined || r.Outcome != node.OK {
			return false
		}
		s := r.Detail.State
		lossless := firstContact && s.Reason != "moved" && s.Reason != "maxttl" && r.Detail.Info.LosslessFor(outlasting(l.cfg.maxTTL))
		if !word && !lossless && !s.Embedded {
			return false
		}
		base = max(base, s.Since) // the same for all founders, so that the counters agree
	}

	now := l.clock.Now()
	r := l.newBareRound(now, untilAll)
	for i, n := range l.nodes {
		op := &node.Op{Value: fmt.Sprintf("%s %d", probes[i].Detail.State.ID, base), Start: now, Sink: r}
		op.Deadline = now.Add(l.cfg.maxTTL + voteTimeout) // late is safe, since it names the marker
		op.SetSpec(node.Spec{Verb: node.Found})
		if err := n.Submit(op); err != nil {
			r.Hear(i, node.Failure(err))
		}
	}
	l.await(ctx, r, voteTimeout)
	return true
}

func foundingUnderWay(probes []node.Reply) bool {
	return voters(probes) < majority(len(probes)) && takeCensus(probes)[node.OK] == len(probes) &&
		slices.ContainsFunc(probes, func(r node.Reply) bool { return r.Detail.State.JustFounded() })
}

func (l *Locker) changeMaxTTL(ctx context.Context, probes []node.Reply) error {
	if takeCensus(probes)[node.Pending] > 0 {
		probes = l.probe(ctx, untilAll)
	}
	if takeCensus(probes)[node.OK] == len(probes) {
		word := ""
		if l.cfg.newNodes {
			word = "nothing is held"
		}
		probes = l.ask(ctx, node.Spec{Verb: node.Retime}, nil, word, untilAll)
	}
	if takeCensus(probes)[node.OK] < len(probes) {
		return l.refusal(fmt.Errorf("%w: changing MaxTTL needs every node; run it again when all answer", ErrNoQuorum), "", probes)
	}
	return nil
}

func (l *Locker) patrol() error {
	for l.sleep(l.life, patrolEvery, nil) == nil {
		l.found(l.life, l.probe(l.life, untilAdmitted), false)
	}
	return nil
}
