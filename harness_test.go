package redlock_test

import (
	"context"
	"errors"
	"flag"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/benbjohnson/clock"
	"github.com/redis/go-redis/v9"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/internal/node"
	"github.com/redlock/redlock/internal/proxy"
	"github.com/redlock/redlock/internal/redistest"
)

// longWait bounds every wait for something that must happen.
const longWait = 20 * time.Second

func TestMain(m *testing.M) {
	// Most of these tests sleep, so more can run than there are cores. The command line still overrides this.
	if err := flag.Set("test.parallel", strconv.Itoa(max(6, runtime.GOMAXPROCS(0)))); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// A testbed is a set of real servers, and the options that all their Lockers share.
type testbed struct {
	t       *testing.T
	ctx     context.Context // ends if the test hangs
	servers redistest.Servers
	opts    []redlock.Option
}

// unusedNodes starts servers that no Locker has seen.
func unusedNodes(t *testing.T, flavor redistest.Flavor, n int, args ...string) *testbed {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 3*longWait)
	t.Cleanup(cancel)
	return &testbed{t: t, ctx: ctx, servers: redistest.Run(t, flavor, n, args...)}
}

// founded makes the servers vote, so that later Lockers need no WithNewNodes.
func (b *testbed) founded(opts ...redlock.Option) *testbed {
	b.t.Helper()
	b.opts = opts
	succeeds(b.t, b.locker(redlock.WithNewNodes()).Close())
	return b
}

// fiveNodes makes the test parallel and gives it five voting servers.
func fiveNodes(t *testing.T, opts ...redlock.Option) *testbed {
	t.Helper()
	t.Parallel()
	return unusedNodes(t, redistest.Redis7, 5).founded(opts...)
}

// onEveryFlavor runs test on five voting servers of each flavor.
func onEveryFlavor(t *testing.T, test func(*testing.T, *testbed)) {
	t.Parallel()
	for _, flavor := range redistest.Flavors() {
		t.Run(string(flavor), func(t *testing.T) {
			t.Parallel()
			test(t, unusedNodes(t, flavor, 5).founded())
		})
	}
}

func (b *testbed) locker(opts ...redlock.Option) *redlock.Locker {
	b.t.Helper()
	return b.lockerOn(b.servers.Clients(), opts...)
}

func (b *testbed) lockerOn(clients []redis.UniversalClient, opts ...redlock.Option) *redlock.Locker {
	b.t.Helper()
	l, err := redlock.New(b.ctx, clients, slices.Concat(b.opts, opts)...)
	succeeds(b.t, err)
	b.t.Cleanup(func() { _ = l.Close() })
	return l
}

func (b *testbed) client(o *redis.Options) *redis.Client {
	client := redis.NewClient(o)
	b.t.Cleanup(func() { _ = client.Close() })
	return client
}

// A route is a way to each server on which a test can cause faults.
type route []*proxy.Proxy

func (b *testbed) route() (r route) {
	b.t.Helper()
	for _, s := range b.servers {
		p, err := proxy.Start(s.Addr())
		succeeds(b.t, err)
		b.t.Cleanup(p.Close)
		r = append(r, p)
	}
	return r
}

func (r route) each(do func(*proxy.Proxy)) {
	for _, p := range r {
		do(p)
	}
}

func (b *testbed) lockerVia(r route, opts ...redlock.Option) *redlock.Locker {
	b.t.Helper()
	var clients []redis.UniversalClient
	for _, p := range r {
		clients = append(clients, b.client(&redis.Options{Addr: p.Addr()}))
	}
	l := b.lockerOn(clients, opts...)
	b.t.Cleanup(func() { r.each((*proxy.Proxy).Close) }) // or Close would wait for silent nodes
	return l
}

func (b *testbed) freeze(nodes ...int) {
	b.t.Helper()
	for _, i := range nodes {
		succeeds(b.t, b.servers[i].Freeze())
		b.t.Cleanup(b.servers[i].Kill)
	}
}

func (b *testbed) kill(nodes ...int) {
	for _, i := range nodes {
		b.servers[i].Kill()
	}
}

// run runs a command on the given servers, and returns their replies.
func (b *testbed) run(servers redistest.Servers, command ...any) (replies []any) {
	b.t.Helper()
	for _, s := range servers {
		reply, err := s.Client().Do(b.ctx, command...).Result()
		if !errors.Is(err, redis.Nil) {
			succeeds(b.t, err)
		}
		replies = append(replies, reply)
	}
	return replies
}

// copies returns how many servers have the key.
func (b *testbed) copies(key string) (n int) {
	b.t.Helper()
	for _, exists := range b.run(b.servers, "exists", key) {
		n += int(exists.(int64))
	}
	return n
}

func (b *testbed) awaitCopies(key string, n int) {
	b.t.Helper()
	eventually(b.t, strconv.Itoa(n)+" nodes have "+strconv.Quote(key), func() bool { return b.copies(key) == n })
}

func (b *testbed) info(server int, field string) int64 {
	b.t.Helper()
	text, err := b.servers[server].Client().Info(b.ctx).Result()
	succeeds(b.t, err)
	n, err := strconv.ParseInt(node.Info(text).Get(field), 10, 64)
	succeeds(b.t, err)
	return n
}

// writes returns how many changes the servers have made to their data.
func (b *testbed) writes() (n int64) {
	b.t.Helper()
	for i := range b.servers {
		n += b.info(i, "rdb_changes_since_last_save")
	}
	return n
}

func (b *testbed) acquire(l *redlock.Locker, name string, opts ...redlock.LockOption) *redlock.Lease {
	b.t.Helper()
	lease, err := l.Acquire(b.ctx, name, opts...)
	succeeds(b.t, err)
	return lease
}

// try takes a lock that must be free.
func (b *testbed) try(l *redlock.Locker, name string, opts ...redlock.LockOption) *redlock.Lease {
	b.t.Helper()
	lease, err := l.TryAcquire(b.ctx, name, opts...)
	succeeds(b.t, err)
	return lease
}

// refused tries a lock that must fail with want.
func (b *testbed) refused(want error, l *redlock.Locker, name string, opts ...redlock.LockOption) error {
	b.t.Helper()
	lease, err := l.TryAcquire(b.ctx, name, opts...)
	if lease != nil {
		b.t.Fatalf("%.40q was granted, want %v", name, want)
	}
	failsWith(b.t, err, want)
	return err
}

// cycle takes and releases a lock, and returns its token.
func (b *testbed) cycle(l *redlock.Locker, name string, opts ...redlock.LockOption) redlock.Token {
	b.t.Helper()
	lease := b.acquire(l, name, opts...)
	succeeds(b.t, lease.Release())
	return lease.Token()
}

type granted struct {
	lease *redlock.Lease
	err   error
}

// waitFor calls Acquire in the background.
func (b *testbed) waitFor(ctx context.Context, l *redlock.Locker, name string, opts ...redlock.LockOption) <-chan granted {
	result := make(chan granted, 1)
	go func() {
		lease, err := l.Acquire(ctx, name, opts...)
		result <- granted{lease, err}
	}()
	return result
}

func (b *testbed) leaseFrom(waiter <-chan granted) *redlock.Lease {
	b.t.Helper()
	g := receive(b.t, waiter)
	succeeds(b.t, g.err)
	return g.lease
}

// awaitQueue waits until every node has n places in the queue of name.
func (b *testbed) awaitQueue(l *redlock.Locker, name string, n int) {
	b.t.Helper()
	eventually(b.t, "the queue has "+strconv.Itoa(n)+" places", func() bool {
		s, err := l.Inspect(b.ctx, name)
		return err == nil && !slices.ContainsFunc(s.Nodes, func(v redlock.NodeView) bool { return v.Waiters != n })
	})
}

func succeeds(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("unexpected error: %v", err)
	}
}

// failsWith checks what err matches, and that its text has all the phrases.
func failsWith(t testing.TB, err, want error, phrases ...string) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
	if !strings.HasPrefix(err.Error(), "redlock:") {
		t.Errorf("%q does not start with redlock:", err)
	}
	for _, phrase := range phrases {
		if !strings.Contains(err.Error(), phrase) {
			t.Errorf("%q does not say %q", err, phrase)
		}
	}
}

func same[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func rises(t testing.TB, tokens ...redlock.Token) {
	t.Helper()
	var last redlock.Token
	for i, token := range tokens {
		if token <= last || token >= 1<<53 {
			t.Fatalf("token %d of %d is %d, after %d", i+1, len(tokens), token, last)
		}
		last = token
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(longWait); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

func receive[T any](t testing.TB, c <-chan T) (v T) {
	t.Helper()
	select {
	case v = <-c:
	case <-time.After(longWait):
		t.Fatal("timed out waiting on a channel")
	}
	return v
}

// endOf waits for a lease's context to end, and returns the cause.
func endOf(t testing.TB, lease *redlock.Lease) error {
	t.Helper()
	receive(t, lease.Context().Done())
	return context.Cause(lease.Context())
}

func outcomes(t testing.TB, err error) []redlock.NodeOutcome {
	t.Helper()
	q, ok := errors.AsType[*redlock.QuorumError](err)
	if !ok {
		t.Fatalf("%v is no QuorumError", err)
	}
	return q.Nodes
}

// leakCheck returns a function that waits until the library has no goroutine
// that it did not have before. The test must not be parallel.
func leakCheck(t *testing.T) func() {
	running := func() map[string]string {
		buf, stacks := make([]byte, 4<<20), map[string]string{}
		for stack := range strings.SplitSeq(string(buf[:runtime.Stack(buf, true)]), "\n\n") {
			if strings.Contains(stack, "redlock/redlock.") || strings.Contains(stack, "internal/node.") || strings.Contains(stack, "PubSub") {
				id, _, _ := strings.Cut(stack, "[")
				stacks[id] = stack
			}
		}
		return stacks
	}
	before := running()
	return func() {
		t.Helper()
		deadline := time.Now().Add(longWait)
		for left := "?"; left != ""; time.Sleep(5 * time.Millisecond) {
			left = ""
			for id, stack := range running() {
				if before[id] == "" {
					left += stack + "\n\n"
				}
			}
			if left != "" && time.Now().After(deadline) {
				t.Fatalf("goroutines are left:\n%s", left)
			}
		}
	}
}

// A handClock moves only when told to. Unlike clock.Mock it never sleeps, and
// it can pass time without firing timers, as a stopped process does.
type handClock struct {
	clock.Clock // nil: the library may use only Now and AfterFunc

	mu     sync.Mutex
	now    time.Time
	late   time.Duration // added to every timer
	alarms []alarm       // by due time
}

type alarm struct {
	due     time.Time
	pending *clock.Timer // never fires; Stop tells whether the library stopped it first
	ring    func()
}

// newHandClock starts an hour off the servers' time.
func newHandClock() *handClock { return &handClock{now: time.Now().Round(0).Add(-time.Hour)} }

func (c *handClock) Now() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.now
}

func (c *handClock) AfterFunc(d time.Duration, f func()) *clock.Timer {
	c.mu.Lock()
	defer c.mu.Unlock()
	a := alarm{c.now.Add(d + c.late), clock.New().AfterFunc(24*time.Hour, func() {}), f}
	i, _ := slices.BinarySearchFunc(c.alarms, a.due, func(a alarm, due time.Time) int { return a.due.Compare(due) })
	c.alarms = slices.Insert(c.alarms, i, a)
	return a.pending
}

// skip passes time and fires nothing.
func (c *handClock) skip(d time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.now = c.now.Add(d)
}

// advance passes time and runs each timer at its own instant.
func (c *handClock) advance(d time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	end := c.now.Add(d)
	for len(c.alarms) > 0 && !c.alarms[0].due.After(end) {
		a := c.alarms[0]
		if c.alarms = c.alarms[1:]; a.due.After(c.now) {
			c.now = a.due
		}
		if a.pending.Stop() {
			c.mu.Unlock()
			a.ring()
			c.mu.Lock()
		}
	}
	c.now = end
}

// A wiretap notes the verbs that a client sends to its node.
type wiretap struct {
	mu    sync.Mutex
	verbs []string
}

func (*wiretap) DialHook(next redis.DialHook) redis.DialHook { return next }

func (*wiretap) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (w *wiretap) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		w.mu.Lock()
		var verb string // of the latest spec, which serves all holders after it
		for _, arg := range cmd.Args() {
			text, ok := arg.(*string)
			switch {
			case !ok || cmd.Name() != "evalsha":
			case strings.HasPrefix(*text, "rl1:"):
				w.verbs = append(w.verbs, verb)
			default:
				verb, _, _ = strings.Cut(*text, " ")
			}
		}
		w.mu.Unlock()
		return next(ctx, cmd)
	}
}

func (w *wiretap) heard() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return strings.Join(w.verbs, " ")
}

// tappedLocker returns a Locker and a tap on its first node.
func (b *testbed) tappedLocker(opts ...redlock.Option) (*redlock.Locker, *wiretap) {
	b.t.Helper()
	clients, tap := b.servers.Clients(), &wiretap{}
	clients[0].AddHook(tap)
	return b.lockerOn(clients, opts...), tap
}
