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

var batchScript = sync.OnceValue(func() script {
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
	return script{source, redis.NewScript(source).Hash()}
})

// The positions in a batch's command that depend on how it is sent.
const (
	argCommand = iota
	argScript
	argKeyCount
)

// encode appends to args the EVALSHA that runs ops, and returns the position
// of the trusted marker in it. Pointers stand for strings because they go into
// an interface without an allocation.
func encode(args []any, ops []*Op, trusted, settings string) ([]any, int) {
	args = append(args, "evalsha", batchScript().hash, nil,
		Reserved+"marker", Reserved+"counters", Reserved+"index", Reserved+"expiry", Reserved+"busy")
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
	cmd := once{redis.NewSliceCmd(ctx, args...)}
	err := client.Process(ctx, cmd)
	if redis.HasErrorPrefix(err, "NOSCRIPT") {
		// This may be a new process, whatever its marker says.
		args[argCommand], args[argScript], args[markerAt] = "eval", batchScript().source, ""
		cmd = once{redis.NewSliceCmd(ctx, args...)}
		err = client.Process(ctx, cmd)
	}
	return cmd.Val(), err
}
