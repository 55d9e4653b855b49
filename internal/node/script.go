package node

import (
	"cmp"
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

// A script has its strings ready as arguments.
type script struct{ source, hash any }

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

// A batch is the command that runs some operations; lua/batch.lua has its layout.
type batch struct {
	args     []any // never reused, since a hook of the client may keep them
	markerAt int
	trusted  string // empty if the node is to be checked
	settings string
}

// newBatch passes pointers for strings, because they go into an interface
// without an allocation.
func newBatch(ops []*Op, trusted, settings string) batch {
	args := append(make([]any, 0, 12+2*len(ops)+len(ops)/4), nil, nil, nil,
		Reserved+"counters", Reserved+"index", Reserved+"expiry", Reserved+"busy", Reserved+"anybusy", Reserved+"marker")
	counters := make([]byte, 0, 5*len(ops))
	for _, op := range ops {
		for i := range op.Keys {
			args, counters = append(args, &op.Keys[i].Name), append(counters, op.Keys[i].counter[:]...)
		}
	}
	markerAt := len(args)
	args[argKeyCount] = markerAt - argKeyCount - 1
	args = append(args, nil, counters)
	for i, op := range ops {
		if i == 0 || op.spec != ops[i-1].spec || !strings.HasPrefix(op.Value, ownerTag) {
			args = append(args, &op.spec)
		}
		args = append(args, &op.Value)
	}
	return batch{args, markerAt, trusted, settings}
}

// run returns the node's standing, then a reply for each operation.
func (b *batch) run(ctx context.Context, client redis.UniversalClient) ([]any, error) {
	s, trusting := scripts()
	if b.trusted != "" {
		s = trusting
	}
	reply, err := b.send(ctx, client, "evalsha", s.hash)
	if redis.HasErrorPrefix(err, "NOSCRIPT") {
		b.trusted = "" // this may be a new process, whatever its marker says
		reply, err = b.send(ctx, client, "eval", s.source)
	}
	switch reply := reply.(type) {
	case []any:
		return reply, err
	case int64: // all that a trusted node has to say of one operation
		return []any{nil, reply}, err
	case string: // the marker is another, and nothing has run
		if b.trusted != "" {
			b.trusted = ""
			return b.run(ctx, client)
		}
	}
	return nil, err
}

// once is a command that go-redis does not resend: its retries would multiply
// the wait for a silent node by four.
type once struct{ *redis.Cmd }

func (once) NoRetry() bool { return true }

func (b *batch) send(ctx context.Context, client redis.UniversalClient, command, script any) (any, error) {
	b.args[argCommand], b.args[argScript], b.args[b.markerAt] = command, script, cmp.Or(b.trusted, b.settings)
	cmd := once{redis.NewCmd(ctx, b.args...)}
	err := client.Process(ctx, cmd)
	return cmd.Val(), err
}
