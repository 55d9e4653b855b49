package node

import (
	"context"
	"embed"
	"regexp"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"
)

//go:embed lua/*.lua
var luaFiles embed.FS

// Reserved starts every key and channel that is not a lock's own name.
const Reserved = "redlock:"

type script struct{ source, hash string }

func newScript(source string) script { return script{source, redis.NewScript(source).Hash()} }

// scripts returns the script under two hashes. A new process has no scripts,
// and that is how a client that trusts a marker learns of a restart. So the
// hash that it uses must be loaded only by clients like it, which then replace
// the marker; one that only looks, or may not run INFO, would leave it there.
var scripts = sync.OnceValues(func() (checking, trusting script) {
	read := func(name string) string {
		text, err := luaFiles.ReadFile("lua/" + name)
		if err != nil {
			panic(err) // the files are embedded
		}
		return string(text)
	}
	const include = "--#include "
	source := regexp.MustCompile(include+`\S+`).ReplaceAllStringFunc(read("batch.lua"), func(line string) string {
		return read(strings.TrimPrefix(line, include))
	})
	return newScript(source), newScript(source + "-- for a trusted marker\n")
})

// The positions in a batch's command that depend on how it is sent.
const (
	argCommand = iota
	argScript
	argKeyCount
)

// encode appends to args the command that runs ops, and returns the position
// of the trusted marker in it. Pointers stand for strings because they go into
// an interface without an allocation.
func encode(args []any, ops []*Op, trusted, settings string) ([]any, int) {
	args = append(args, nil, nil, nil,
		Reserved+"counters", Reserved+"index", Reserved+"expiry", Reserved+"busy", Reserved+"anybusy", Reserved+"marker")
	for _, op := range ops {
		for i := range op.Keys {
			args = append(args, &op.Keys[i].Name)
		}
	}
	markerAt := len(args)
	args[argKeyCount] = markerAt - argKeyCount - 1
	args = append(args, trusted, settings)
	for _, op := range ops {
		args = append(args, &op.spec, &op.Value)
		for i := range op.Keys {
			args = append(args, &op.Keys[i].counter)
		}
	}
	return args, markerAt
}

// once is a command that go-redis does not resend: its retries would multiply
// the wait for a silent node by four.
type once struct{ *redis.SliceCmd }

func (once) NoRetry() bool { return true }

// eval runs an encoded batch.
func eval(ctx context.Context, client redis.UniversalClient, args []any, markerAt int) ([]any, error) {
	s, trusting := scripts()
	if args[markerAt] != "" {
		s = trusting
	}
	args[argCommand], args[argScript] = "evalsha", s.hash
	cmd := once{redis.NewSliceCmd(ctx, args...)}
	err := client.Process(ctx, cmd)
	if redis.HasErrorPrefix(err, "NOSCRIPT") {
		// This may be a new process, whatever its marker says.
		args[argCommand], args[argScript], args[markerAt] = "eval", s.source, ""
		cmd = once{redis.NewSliceCmd(ctx, args...)}
		err = client.Process(ctx, cmd)
	}
	return cmd.Val(), err
}
