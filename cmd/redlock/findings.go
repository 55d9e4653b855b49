package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/redlock/redlock"
)

// largeOffset is the clock offset that points to a host without time service.
const largeOffset = time.Second

// A finding is something wrong with some nodes, or with the set if it names none.
type finding struct {
	Nodes   []string `json:"nodes,omitempty"`
	Problem string   `json:"problem"`
	Mend    string   `json:"mend"`
}

func findingsOf(reports []redlock.NodeReport, plain bool) []finding {
	noneVotes := !slices.ContainsFunc(reports, func(r redlock.NodeReport) bool { return r.Outcome == redlock.NodeAgreed })
	all := []finding{}
	for _, r := range reports {
		for _, f := range nodeFindings(r, noneVotes) {
			i := slices.IndexFunc(all, func(g finding) bool { return g.Problem == f.Problem })
			if i < 0 {
				i, all = len(all), append(all, f)
			}
			all[i].Nodes = append(all[i].Nodes, r.Addr)
		}
	}
	switch n := len(reports); {
	case n < 3:
		all = append(all, finding{nil, fmt.Sprintf("with %s, none may fail", count(n, "node")), "use three or five independent servers"})
	case n%2 == 0:
		all = append(all, finding{nil, fmt.Sprintf("%d nodes survive no more failures than %d", n, n-1), "use an odd number"})
	}
	if plain {
		all = append(all, finding{nil, "with --plain-redlock, a node that restarts can give a name two holders", "allow INFO, and drop the flag"})
	}
	return all
}

func nodeFindings(r redlock.NodeReport, noneVotes bool) (found []finding) {
	add := func(problem, mend string) { found = append(found, finding{nil, inOurWords(problem), mend}) }
	switch problem := strings.ReplaceAll(trouble(r.NodeOutcome), " "+r.Addr, ""); {
	case r.Outcome == redlock.NodeQuarantined:
		mend := "wait: it votes again by itself"
		if noneVotes {
			mend += "; or, if no lease can be held on these nodes, run `redlock init`"
		}
		_, cause, _ := strings.Cut(problem, "(") // the time left is in the node's row
		add("in quarantine ("+cause, mend)
	case problem != "":
		add(withMend(problem))
	}
	if len(r.DeniedCommands) > 0 {
		add("the user may not run "+strings.Join(r.DeniedCommands, ", "), "grant the ACL line in docs/deployment.md")
	}
	if r.Replicas > 0 {
		add("it has replicas, which add no safety: a promoted one sits out a quarantine", "detach them, or make them nodes of their own")
	}
	if r.EvictionPolicy != "" && r.EvictionPolicy != "noeviction" {
		add("its maxmemory-policy is "+r.EvictionPolicy+", and each eviction puts it in quarantine", "set maxmemory-policy to noeviction")
	}
	if r.ClockOffset.Abs() > largeOffset+r.RoundTrip {
		add(fmt.Sprintf("its clock is %v off this host's, and a step forward would end leases early", r.ClockOffset.Round(time.Second)),
			"run a time service on both hosts that slews the clock and never steps it")
	}
	return found
}

// withMend splits a node's error into its cause and its way out. The library
// writes that after a semicolon; the errors of the network have none.
func withMend(text string) (problem, mend string) {
	if problem, mend, ok := strings.Cut(text, "; "); ok {
		return problem, mend
	}
	switch {
	case strings.Contains(text, "access denied"):
		return text, "give the user and password in the URL, before an @ and the host"
	case strings.Contains(text, "not been admitted"):
		return text, "mend the other findings; the next client that starts admits it"
	case strings.Contains(text, "tls:"):
		return text, "give the server's CA with --cacert, and a client certificate with --cert and --key"
	}
	return text, "check that the server runs at this address, that the network lets you through, and whether it wants TLS (rediss://)"
}
