//go:build !race

// The mutants are slow under the race detector, and give it nothing to find.

package redlock_test

import (
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/redlock/redlock/internal/sim"
)

var mutated = flag.Bool("chaos.mutated", false, "set by the test that rebuilds this binary with a rule taken out")

// A mutant is the source with one rule taken out. The product has no switch
// for that: Go is rebuilt with an overlay, and Lua is changed as a node loads it.
type mutant struct {
	without  string
	file     string // empty for the script
	old, new string
	breaks   sim.Rule
	likely   uint64 // the default seed to try first, which only saves time
}

func TestCheckersCatchEachMissingRule(t *testing.T) {
	for _, m := range []mutant{
		{"the confirm round", "attempt.go", "if !final {", "if !final && false {", sim.TokensRise, 55},
		{"the drift allowance", "drift.go", "return ttl/100 + 2*time.Millisecond", "return 0", sim.Exclusion, 161},
		{"the deadline for each node", "renewal.go", "&& !h.promised(i)", "&& false", sim.Exclusion, 39},
		{"the quarantine", "", "micros() + tonumber(ms) * 1000", "micros()", sim.Exclusion, 22},
		{"the owner check", "", "v and ownerOf(v) == owner and v, 0", "v, 0", sim.Exclusion, 17},
		{"waiting for the last reader", "", "  leaveGroup(name, op, v, slot)\n  current(name)", "  leaveGroup(name, op, v, slot)\n  drop(name)", sim.Exclusion, 20},
		{"numbered slots", "", "earlier or freeSlot(keys[k], op)", "op.slot", sim.Exclusion, 8},
		{"checking every name of a set", "", "refusal = refusal or (", "refusal = refusal or i == k and (", sim.Exclusion, 17},
		{"one token above all counters of a set", "", "if op.names > 1 then", "if false then", sim.TokensRise, 137},
		{"the queue", "", "local ticket = queuedAhead(name, op, room)", "local ticket", sim.NoStarving, 69},
		{"the mark of a revoked owner", "", "then return IS_REVOKED end", "then end", sim.Revocation, 135},
		{"the minimum hold", "", "if held and op.ttl ~= '0' then", "if false then", sim.HoldLimits, 2},
	} {
		t.Run("without "+m.without, func(t *testing.T) {
			switch {
			case m.file == "":
				m.catch(t, func(script string) string { return m.apply(t, script) })
			case *mutated:
				m.catch(t, nil)
			default:
				m.rebuildAndCatch(t)
			}
		})
	}
}

func (m mutant) apply(t *testing.T, source string) string {
	if count := strings.Count(source, m.old); count != 1 {
		t.Errorf("the source has %q %d times, so this mutant is out of date", m.old, count)
	}
	return strings.Replace(source, m.old, m.new, 1)
}

func (m mutant) catch(t *testing.T, rewrite func(string) string) {
	caught := false
	judge := func(o outcome) bool {
		for _, v := range o.violations {
			if v.Rule == m.breaks && !caught {
				t.Logf("seed %d: %v", o.seed, v)
				caught = true
			}
		}
		return !caught && !t.Failed()
	}
	if judge(play(t, m.likely, twist{rewrite: rewrite})) {
		sweep(t, 1, defaultSeeds, twist{rewrite: rewrite}, judge)
	}
	if !caught {
		t.Errorf("no default seed breaks %q", m.breaks)
	}
}

func (m mutant) rebuildAndCatch(t *testing.T) {
	source, err := os.ReadFile(m.file)
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	changed, overlay := filepath.Join(dir, m.file), filepath.Join(dir, "overlay.json")
	replacements, _ := json.Marshal(map[string]any{"Replace": map[string]string{m.file: changed}})
	for path, content := range map[string]string{changed: m.apply(t, string(source)), overlay: string(replacements)} {
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}

	out, err := exec.CommandContext(t.Context(), "go", "test", "-overlay", overlay, "-vet=off", "-v", "-run", t.Name(), ".", "-chaos.mutated").CombinedOutput()
	caught := regexp.MustCompile(`seed \d+: broken at .*`).Find(out)
	if err != nil || caught == nil {
		t.Fatalf("%v:\n%s", err, out)
	}
	t.Logf("%s", caught)
}
