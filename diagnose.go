package redlock

import (
	"cmp"
	"context"
	"strconv"
	"sync"
	"time"

	"github.com/redlock/redlock/internal/node"
)

// A NodeReport is what [Diagnose] found at one node. Its Outcome is
// [NodeAgreed] if the node votes. Fields that could not be read are zero.
type NodeReport struct {
	NodeOutcome
	Reachable      bool // it ran the lock's script
	RoundTrip      time.Duration
	ClockOffset    time.Duration // how far its clock is ahead of this one
	Version        string        // such as "redis 7.0.15" or "valkey 9.1.0"
	Role           string
	Replicas       int
	EvictionPolicy string
	MaxTTL         time.Duration // in force on the node
	DeniedCommands []string      // that the lock uses and the user may not run
}

// Diagnose contacts the nodes as [Open] does, but reports on each of them
// instead of failing. The error is the one that Open would return; the reports
// are nil only if the arguments are wrong.
func Diagnose(ctx context.Context, urls []string, opts ...Option) ([]NodeReport, error) {
	var mu sync.Mutex
	roundTrips, heardAt := map[string]time.Duration{}, map[string]time.Time{}
	var l *Locker
	l, err := fromURLs(urls, append(opts[:len(opts):len(opts)], WithHook(func(_ context.Context, e Event) {
		if e.Kind == EventNodeReply && e.Err == nil {
			mu.Lock()
			defer mu.Unlock()
			roundTrips[e.Node], heardAt[e.Node] = e.Duration, l.clock.Now()
		}
	})))
	if err != nil {
		return nil, err
	}
	defer l.Close()

	err = l.join(ctx)
	rights := l.ask(ctx, node.Spec{Verb: node.Rights}, nil, node.Commands, untilAll)
	probes := l.probe(ctx, func(probes []node.Reply) hearing {
		for i, r := range probes {
			if r.Outcome == node.Pending && rights[i].Outcome != node.Pending {
				return listen
			}
		}
		return enough
	})

	mu.Lock()
	defer mu.Unlock()
	reports := make([]NodeReport, len(probes))
	for i, probe := range probes {
		addr := l.addrs[i]
		reports[i] = newReport(addr, probe, roundTrips[addr], heardAt[addr])
		if rights[i].Outcome == node.OK {
			reports[i].DeniedCommands = rights[i].Detail.Denied
		}
	}
	return reports, cmp.Or(err, l.unfit(ctx, probes))
}

func newReport(addr string, probe node.Reply, roundTrip time.Duration, heardAt time.Time) NodeReport {
	r := NodeReport{NodeOutcome: outcomeOf(addr, probe), Reachable: roundTrip > 0, RoundTrip: roundTrip}
	if probe.Outcome != node.OK {
		return r
	}
	info, state := probe.Detail.Info, probe.Detail.State
	r.ClockOffset = time.UnixMicro(state.Now).Sub(heardAt.Add(-roundTrip / 2))
	r.Role, r.EvictionPolicy, r.MaxTTL = info.Get("role"), info.Get("maxmemory_policy"), state.MaxTTL
	r.Replicas, _ = strconv.Atoi(info.Get("connected_slaves"))
	for _, product := range []string{"redis", "valkey"} { // Valkey gives both
		if version := info.Get(product + "_version"); version != "" {
			r.Version = product + " " + version
		}
	}
	return r
}
