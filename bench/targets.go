package main

import (
	"math"
	"slices"
	"strings"
)

// A verdict is a result beside what the project asks of it. A nil bound is not set.
type verdict struct {
	Target  string   `json:"target"`
	Result  float64  `json:"result"`
	Unit    string   `json:"unit"`
	AtLeast bool     `json:"at_least"` // or else the bounds are upper ones
	Must    *float64 `json:"must,omitempty"`
	Aim     *float64 `json:"aim,omitempty"`
	Verdict string   `json:"verdict"`
}

// judge returns a verdict for each target whose rows were run.
func judge(tables []table) (verdicts []verdict) {
	const atLeast, atMost = true, false
	none := math.NaN() // also the value of a row that was not run, and so of all that follows from it
	var failures float64
	of := func(workload, library, variant string, m metric) float64 {
		for _, t := range tables {
			for _, r := range t.Rows {
				if f, ok := r.Figures[m]; ok && t.Name == workload && r.Library == library && r.Variant == variant {
					if library == ours {
						failures += r.Figures[failed].Value
					}
					return f.Value
				}
			}
		}
		return none
	}
	our := func(workload, variant string, m metric) float64 { return of(workload, ours, variant, m) }
	ratio := func(workload, variant, base string, m metric) float64 {
		return our(workload, variant, m) / our(workload, base, m)
	}
	redsync := func(workload string) float64 {
		return max(of(workload, plain, "", rate), of(workload, failFast, "", rate))
	}
	lead := func(workload string) float64 { return our(workload, "", rate) / redsync(workload) }
	single := func(workload string) float64 {
		return of(workload, "redlock-single", "", rate) / of(workload, "redislock", "", rate)
	}
	// growth compares the CPU time of client and nodes in a workload's second row with that in its first.
	growth := func(workload string, client, nodes metric) float64 {
		i := slices.IndexFunc(tables, func(t table) bool { return t.Name == workload && len(t.Rows) == 2 })
		if i < 0 {
			return none
		}
		cpu := func(r result) float64 { return our(workload, r.Variant, client) + our(workload, r.Variant, nodes) }
		return cpu(tables[i].Rows[1]) / cpu(tables[i].Rows[0])
	}
	bound := func(v float64) *float64 {
		if math.IsNaN(v) {
			return nil
		}
		return &v
	}
	add := func(target string, result float64, unit string, atLeast bool, must, aim float64) {
		defer func() { failures = 0 }()
		if math.IsNaN(result) || math.IsInf(result, 0) {
			return
		}
		v := verdict{Target: target, Result: result, Unit: unit, AtLeast: atLeast, Must: bound(must), Aim: bound(aim)}
		meets := func(bound float64) bool { return atLeast && result >= bound || !atLeast && result <= bound }
		switch {
		case failures > 0:
			v.Verdict = "MISSED: operations failed"
		case meets(aim):
			v.Verdict = "aim met"
		case meets(must):
			v.Verdict = "must met"
		case v.Must != nil:
			v.Verdict = "MISSED"
		case v.Aim != nil:
			v.Verdict = "aim missed"
		}
		verdicts = append(verdicts, v)
	}

	add("1 worker, against the faster redsync", lead("distinct/1"), "x", atLeast, 0.85, 1.2)
	add("1 worker on nodes that may evict", lead("evicting"), "x", atLeast, 0.8, 1.2)
	add("64 workers, against the faster redsync", lead("distinct/64"), "x", atLeast, 5, 7)
	add("256 workers, against the faster redsync", lead("distinct/256"), "x", atLeast, 6, 9)
	add("256 workers in a namespace", of("distinct/256", namespaced, "", rate)/redsync("distinct/256"), "x", atLeast, 7.5, 10)
	add("1 worker on one node, against redislock", single("distinct/1"), "x", atLeast, 0.7, 1)
	add("64 workers on one node, against redislock", single("distinct/64"), "x", atLeast, 2, 3)
	for _, kind := range []string{"shared", "semaphore of 8"} {
		add("64 workers, "+kind+": against exclusive", ratio("kinds", kind+", 64 workers", "exclusive, 64 workers", rate), "x", atLeast, 0.6, 0.8)
	}
	add("One hot name, against the faster redsync", lead("hot"), "x", atLeast, 2, 4)
	add("Contended: lock in use", our("contended", "", inUse), "%", atLeast, 88, 92)
	add("Contended: p99 wait", our("contended", "", p99), " ms", atMost, 80, none)
	add("Contended: fewest turns against most", our("contended", "", fairness), "x", atLeast, 0.9, none)
	add("1,000 waiters: commands at a node", our("waiting", "1,000 waiters", commands), "/s", atMost, 200, none)
	add("Two of five frozen: throughput against healthy", ratio("frozen", "two frozen", "healthy", rate), "x", atLeast, 0.9, none)
	add("Two of five frozen: p99 against healthy", ratio("frozen", "two frozen", "healthy", p99), "x", atMost, 2, none)
	twoTrips := float64(2 * wideArea()[2].Milliseconds())
	add("Wide area, alone: cycle against two round trips", our("wide-area", "1 worker", p50)/twoTrips, "x", atMost, 1.2, 1.05)
	add("Wide area, 16 workers: cycle against two round trips", our("wide-area", "16 workers", p50)/twoTrips, "x", atMost, 1.3, 1.05)
	add("Failover after Resign: p99", our("failover", "Resign", p99), " ms", atMost, 10, none)
	add("Failover after SIGKILL, TTL 1 s", our("failover", "SIGKILL", worst), " ms", atMost, float64(leaderTTL.Milliseconds()+100), none)
	add("`redlock run x -- true`", our("command", "redlock run x -- true", p50), " ms", atMost, 30, none)
	const many = "100,000 leases"
	add(many+": lost", our("held", many, lost), "", atMost, 0, none)
	add(many+": client memory each", our("held", many, bytesEach), " B", atMost, 2048, none)
	add(many+": goroutines each", our("held", many, goroutines), "", atMost, 0.01, none)
	add(many+": client CPU, of one core", our("held", many, clientCore), "%", atMost, none, 10)
	add("Ten times the names in a lease: CPU a name", growth("tenfold/set", clientCPU, nodeCPU)/10, "x", atMost, 1.5, 1.1)
	add("Ten times the names held beside: CPU a cycle", growth("tenfold/beside-held", clientCPU, nodeCPU), "x", atMost, 1.5, 1.1)
	add("Ten times the waiting goroutines: CPU a turn", growth("tenfold/goroutines", clientCPU, nodeCPU), "x", atMost, 1.5, 1.1)
	add("Ten times the waiting clients: CPU a turn", growth("tenfold/clients", clientCPU, nodeCPU), "x", atMost, 1.5, 1.1)
	add("Ten times the leases: CPU a lease", growth("held", clientCore, nodeCore)/10, "x", atMost, 1.5, 1.1)
	onTopology := func(variant string) float64 { return of("topology/kinds", namespaced, variant+", 64 workers", rate) }
	add("A Cluster of three shards, against three nodes", onTopology("Cluster")/onTopology("three nodes"), "x", atLeast, 0.9, none)
	add("Rolling restart: longest time without a grant", our("safety/rolling", "", longestGap), " s", atMost, 1, none)
	add("250,000 calls at once", our("load/flood", "250,000 calls", seconds), " s", atMost, 25, none)
	add("250,000 calls at once: leases lost", our("load/flood", "250,000 calls", lost), "", atMost, 0, none)
	add("A hundred times the callers: throughput", ratio("load/callers", "50,000 callers", "500 callers", rate), "x", atLeast, 0.8, none)
	add("The same, 50 ms away", ratio("load/callers", "200,000 callers, 50 ms away", "2,000 callers, 50 ms away", rate), "x", atLeast, 0.8, none)
	add("Waiters on 10,000 names: a node's CPU", our("load/waiters", "10,000 waiters", oneNodeCPU), "%", atMost, 10, none)
	add("The same: p90 of other cycles", our("load/waiters", "10,000 waiters", p90), " ms", atMost, 20, none)
	add("600 jobs on 60 slots", our("load/jobs", "600 jobs", seconds), " s", atMost, 2.7, none)
	add("700 tries on 800 slots: refused", our("load/tries", "700 tries", refused), "", atMost, 0, none)
	add("Overlapping sets: 20 clients against one", ratio("load/sets", "20 clients, 300 names", "1 client, 300 names", rate), "x", atLeast, 0.5, none)
	add("1,000 readers: slowdown by a Watch", ratio("load/watch", "1,000 readers", "1,000 readers, watched", rate), "x", atMost, 1.5, none)
	add("Ten times the names: time of List", ratio("load/list", "50,000 names", "5,000 names", seconds), "x", atMost, 12, none)
	add("Ten times the writers of files: time", ratio("load/files", "3,000 writers", "300 writers", seconds), "x", atMost, 12, none)
	add("Pruning under SERIALIZABLE: conflicts", our("load/pruning", "10,000 names", failed), "", atMost, 0, none)
	for _, e := range errands() {
		add("On a slow link: "+e.variant, our("slow-link", e.variant, p50)/float64(int64(e.needs)*slowLink.Milliseconds()), "x", atMost, 1.2, none)
	}
	add("No-op hook: throughput against none", ratio("hook", "no-op hook", "no hook", rate), "x", atLeast, none, none)
	add("HTTP middleware: p50 against the bare handler", ratio("http", "locked, 1 worker", "bare, 1 worker", p50), "x", atMost, none, none)
	for _, t := range tables {
		if store, ok := strings.CutPrefix(t.Name, "store/"); ok {
			add("Fenced write, "+store+": p50 against unfenced", ratio(t.Name, "fenced", "unfenced", p50), "x", atMost, none, none)
		}
	}
	return verdicts
}
