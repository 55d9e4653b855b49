package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/redlock/redlock"
)

const (
	// pollEvery paces the waits that no wake-up ends.
	pollEvery = 250 * time.Millisecond
	// longWait is when a wait is first explained, and then looked at again.
	longWait = time.Second
	// shortOutage is how long run tries to reach a majority when -w does not say.
	shortOutage = 2 * time.Second
	// slowOutage takes its place for a run that may wait, on nodes that are slow.
	slowOutage = 30 * time.Second
)

// A tally counts nodes by their standing.
type tally struct {
	needed, voting, silent int
	quarantines            []time.Duration // what is left of each, shortest first
}

func tallyOf(nodes []redlock.NodeOutcome) tally {
	t := tally{needed: majority(len(nodes))}
	for _, n := range nodes {
		switch n.Outcome {
		case redlock.NodeAgreed, redlock.NodeRefused:
			t.voting++
		case redlock.NodeSilent:
			t.silent++
		case redlock.NodeQuarantined:
			t.quarantines = append(t.quarantines, max(n.Quarantine, time.Millisecond))
		}
	}
	slices.Sort(t.quarantines)
	return t
}

// quarantine returns how long it is until the end of quarantines can bring a
// majority, or zero if it cannot. Silent nodes may only have been slower.
func (t tally) quarantine() time.Duration {
	missing := t.needed - t.voting
	if missing <= 0 || len(t.quarantines) == 0 || len(t.quarantines)+t.silent < missing {
		return 0
	}
	return t.quarantines[min(missing, len(t.quarantines))-1]
}

// quarantineIn returns what is left of the quarantine that err is due to, if any.
func quarantineIn(err error) time.Duration {
	if refusal, ok := errors.AsType[*redlock.QuorumError](err); ok {
		return tallyOf(refusal.Nodes).quarantine()
	}
	return 0
}

func quarantineNews(left time.Duration, refusal error) string {
	return fmt.Sprintf("waiting %v for the nodes' quarantine to end: %s", brief(left), errorText(refusal))
}

// narrate explains a wait until stop is called: always an outage or a
// quarantine, and the holders if asked.
func (s *session) narrate(ctx context.Context, holders bool) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var narrator sync.WaitGroup
	narrator.Go(func() {
		for told := ""; sleep(ctx, longWait); {
			gist, news := s.obstacle(ctx, holders)
			if ctx.Err() == nil && gist != told && news != "" {
				sayf("%s", news)
			}
			told = gist
		}
	})
	return func() {
		cancel()
		narrator.Wait()
	}
}

// obstacle describes what is in the way. The gist changes only if that does.
func (s *session) obstacle(ctx context.Context, holders bool) (gist, news string) {
	for _, name := range s.names {
		status, err := s.locker.Inspect(ctx, name)
		if left := quarantineIn(err); left > 0 {
			return "quarantine", quarantineNews(left, err)
		}
		if errors.Is(err, redlock.ErrNoQuorum) {
			return "outage", "waiting for a majority of the nodes: " + errorText(err)
		}
		if !holders {
			break
		}
		if len(status.Holders) > 0 {
			var who []string
			for _, h := range status.Holders[:min(3, len(status.Holders))] {
				who = append(who, holderName(h))
			}
			if more := len(status.Holders) - len(who); more > 0 {
				who = append(who, fmt.Sprint(more, " more"))
			}
			news = fmt.Sprintf("waiting for %s, which is held by %s", show(name), strings.Join(who, ", "))
			return news, news
		}
	}
	return "", ""
}
