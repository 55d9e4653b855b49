package redlock_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/redlock/redlock/redlocktest"
)

func TestProgramInTheReadmeRuns(t *testing.T) {
	readme, err := os.ReadFile("README.md")
	if err != nil {
		t.Fatal(err)
	}
	blocks := regexp.MustCompile("(?s)```go\r?\n(.*?)```").FindAllSubmatch(readme, -1)
	if len(blocks) != 1 {
		t.Fatalf("the README has %d blocks of Go, and this test knows of one", len(blocks))
	}
	program := filepath.Join(t.TempDir(), "main.go")
	if err := os.WriteFile(program, blocks[0][1], 0o600); err != nil {
		t.Fatal(err)
	}
	args := append([]string{"run", program}, redlocktest.Run(t, 3).URLs()...)
	out, err := exec.CommandContext(t.Context(), "go", args...).CombinedOutput()
	if err != nil || !regexp.MustCompile(`(?m)^sending invoices under token [1-9]\d*$`).Match(out) {
		t.Fatalf("%v:\n%s", err, out)
	}
}
