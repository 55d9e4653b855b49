package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"

	"github.com/redlock/redlock/election"
)

// holderEnv makes this program a holder: a process with locks, which the harness can pause or kill.
const holderEnv = "REDLOCK_BENCH_HOLDER"

// An order is the first message to a holder. The answer is the tokens; each later
// message is answered with which locks the holder believes valid.
type order struct {
	Site    site
	Library string // if empty, it leads the election named Prefix
	Prefix  string
	Locks   int
}

type holder struct {
	process *os.Process
	in      *json.Encoder
	out     *json.Decoder
	tokens  []int64
	paused  bool
}

// startHolder returns when the new process holds what was ordered.
func startHolder(ctx context.Context, o order, done *cleanup) (*holder, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, self)
	cmd.Env, cmd.Stderr = append(os.Environ(), holderEnv+"=1"), os.Stderr
	in, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	out, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	done.add(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	h := &holder{process: cmd.Process, in: json.NewEncoder(in), out: json.NewDecoder(out)}
	return h, h.ask(o, &h.tokens)
}

// ask wakes a paused holder only when the question is there for it to read.
func (h *holder) ask(question, answer any) error {
	err := h.in.Encode(question)
	if err == nil && h.paused {
		err = resume(h.process)
	}
	if err == nil {
		err = h.out.Decode(answer)
	}
	if err != nil {
		return fmt.Errorf("ask the holder's process: %w", err)
	}
	return nil
}

func serveHolder(ctx context.Context, stdin io.Reader, stdout io.Writer) error {
	in, out := json.NewDecoder(stdin), json.NewEncoder(stdout)
	var o order
	if err := in.Decode(&o); err != nil {
		return err
	}
	var done cleanup
	defer done.close()
	grants := make([]grant, o.Locks)
	if err := o.carryOut(ctx, grants, &done); err != nil {
		return err
	}
	tokens := make([]int64, len(grants))
	for i, g := range grants {
		tokens[i] = g.Number()
	}
	err := out.Encode(tokens)
	for valid := make([]bool, len(grants)); err == nil && in.Decode(new(bool)) == nil; {
		for i, g := range grants {
			valid[i] = g.Valid()
		}
		err = out.Encode(valid)
	}
	return err
}

func (o order) carryOut(ctx context.Context, grants []grant, done *cleanup) error {
	if lib, ok := findLibrary(o.Library); ok {
		lock, err := lib.open(ctx, o.Site, done)
		if err != nil {
			return err
		}
		return takeAll(ctx, lock, o.Prefix, grants)
	}
	locker, err := newLocker(ctx, o.Site, done)
	if err == nil {
		_, err = election.New(locker, o.Prefix, election.WithTTL(o.Site.TTL)).Campaign(ctx, "holder")
	}
	return err
}
