//go:build linux

package cli_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redlock/redlock/internal/redistest"
)

func BenchmarkUncontendedRun(b *testing.B) {
	nodes := "--nodes=" + strings.Join(redistest.Run(b, redistest.Redis7, 5).Addrs(), ",")
	run := func(args ...string) time.Duration {
		began := time.Now()
		if out, err := exec.Command(binary, args...).CombinedOutput(); err != nil {
			b.Fatalf("%v: %s", err, out)
		}
		return time.Since(began)
	}
	run("init", nodes)
	var times []time.Duration
	for b.Loop() {
		times = append(times, run("run", nodes, "x", "--", "true"))
	}
	slices.Sort(times)
	b.ReportMetric(times[len(times)/2].Seconds()*1000, "p50-ms")
	b.ReportMetric(times[len(times)*99/100].Seconds()*1000, "p99-ms")
}
