package redlock_test

import (
	"fmt"
	"regexp"
	"testing"
	"time"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/internal/node"
	"github.com/redlock/redlock/internal/redistest"
	"github.com/redlock/redlock/redlocktest"
)

// The literals in this file are stored format 1. Servers keep such data across
// upgrades, and old and new clients share them, so none may ever change.

func matches(t *testing.T, what string, got any, pattern string) {
	t.Helper()
	if !regexp.MustCompile("^" + pattern + "$").MatchString(fmt.Sprint(got)) {
		t.Errorf("%s is %q, want %q", what, got, pattern)
	}
}

// formatOneNode starts a server with a marker of format 1, or of the given version.
func formatOneNode(t *testing.T, flavor redistest.Flavor, version string) *testbed {
	b := unusedNodes(t, flavor, 1)
	run := node.Info(b.servers[0].Client().Info(b.ctx, "server").Val()).Get("run_id")
	b.run(b.servers, "set", "redlock:marker", version+" 1700000000000000 0123456789abcdef0123 1600000000000000 1600000060602000 60000 empty "+
		run+" 0000000000000000000000000000000000000000 0")
	return b
}

func TestFormatOneIsStillRead(t *testing.T) {
	t.Parallel()
	for _, flavor := range redistest.Flavors() {
		t.Run(string(flavor), func(t *testing.T) {
			b := formatOneNode(t, flavor, "1")
			b.run(b.servers, "hset", "redlock:counters", "08440", "9007199254740000", "11537", "1800000000000000")
			b.run(b.servers, "set", "held", "rl1:AAECAwQFBgcICQoLDA0ODw 1700000000123 web 1:42 1700000000000007", "px", 60_000)
			l := b.locker()

			same(t, "token from a counter", b.cycle(l, "job"), 9007199254740001)
			same(t, "token from a counter", b.cycle(l, "订单:42"), 1800000000000001)
			same(t, "token from the base", b.cycle(l, "other"), 1700000000000001)
			_ = b.refused(redlock.ErrHeld, l, "held")
			holder := b.inspect(l, "held").Holders[0]
			holder.Left = 0
			same(t, "holder", holder, redlock.Holder{Label: "web 1:42", Since: time.UnixMilli(1700000000123), Token: 1700000000000007})
		})
	}
}

func TestFormatOneIsStillWritten(t *testing.T) {
	t.Parallel()
	for _, flavor := range redistest.Flavors() {
		t.Run(string(flavor), func(t *testing.T) {
			get := func(b *testbed, command ...any) any { return b.run(b.servers, command...)[0] }
			matches(t, "a new marker", get(unusedNodes(t, flavor, 1).founded(), "get", "redlock:marker"),
				`1 \d{16} [0-9a-f]{20} \d{16} \d{16} 60000 founded [0-9a-f]{40} 0{40} 0`)

			b := formatOneNode(t, flavor, "1")
			l := b.locker(redlock.WithClock(&handClock{now: time.UnixMilli(1700000000123)}))
			label, holder := redlock.WithLabel("web 1:42"), `rl1:[\w-]{22} 1700000000123 web 1:42 `
			b.try(l, "job", label)
			b.try(l, "doc", label, redlock.WithShared())
			slot := b.try(l, "pool", label, redlock.WithLimit(1))

			matches(t, "an exclusive holder", get(b, "get", "job"), holder+"1700000000000001")
			matches(t, "the keys of groups", get(b, "mget", "doc", "pool"), `\[rl1\*-1 rl1\*1\]`)
			matches(t, "the counters", get(b, "hmget", "redlock:counters", "08440", "10630"), `\[1700000000000001 1700000000000001\]`)
			matches(t, "the index", get(b, "zrangebylex", "redlock:index", "[0001", "+"),
				`\[0003doch`+holder+`0{16}0000 0004poolh`+holder+`17000000000000010000 0004pooli0000rl1:[\w-]{22}\]`)
			matches(t, "the summaries", get(b, "hmget", "redlock:busy", "doc", "pool"), `\[\*hh \*hi\]`)
			same(t, "a slot's fence", slot.Fence().Name, "redlock:slot:0:pool")
			same(t, "a joined name", redlock.JoinName("a:b", `c\`, "d"), `a\:b:c\\:d`)
		})
	}
}

// The Lua of miniredis is not that of Redis: its string.byte(s) gives all the bytes.
func TestEmbeddedNodesSummarizeANameAsRealOnesDo(t *testing.T) {
	t.Parallel()
	nodes := redlocktest.Run(t, 1)
	l, err := redlock.Open(t.Context(), nodes.URLs())
	succeeds(t, err)
	defer l.Close()
	_, err = l.Acquire(t.Context(), "pool", redlock.WithLimit(2))
	succeeds(t, err)
	same(t, "the summary", nodes.Clients()[0].HGet(t.Context(), "redlock:busy", "pool").Val(), "*hi")
}

func TestALaterFormatIsRefusedAndLeftAlone(t *testing.T) {
	t.Parallel()
	b := formatOneNode(t, redistest.Redis7, "2")
	before := b.writes()
	_, err := redlock.New(b.ctx, b.servers.Clients(), redlock.WithNewNodes())
	failsWith(t, err, redlock.ErrInvalid, "upgrade")
	same(t, "writes", b.writes(), before)
}
