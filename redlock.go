package redlock

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlock/redlock/internal/node"
)

// A Locker takes locks on one set of nodes. It is safe for concurrent use, and
// fastest when a process shares one: concurrent calls travel together.
type Locker struct {
	quorum
	cfg       config
	id        string
	owned     []io.Closer // the clients that Open made
	admission admission
	waiting   waiting
	pace      pace
	renewals  *alarms // of the holds, apart from those of rounds so that a wave of them delays no timeout

	life      context.Context // ends when Close begins
	stop      context.CancelFunc
	closeOnce sync.Once

	mu     sync.Mutex
	random *rand.Rand
	holds  []*hold       // the valid ones; each knows its place here
	calls  int           // the running calls that Close waits for
	quiet  chan struct{} // set by Close; poked when calls reaches zero
}

// New returns a Locker on the given nodes, each a client of one independent
// Redis server. The caller keeps the clients, and closes them after the Locker.
//
// New contacts the nodes once and returns when a majority votes or a short
// timeout has passed. A node that cannot be reached is no error, and never
// shrinks the majority. A wrong password, a replica, a server given twice and
// a MaxTTL that differs from a node's are errors.
func New(ctx context.Context, nodes []redis.UniversalClient, opts ...Option) (*Locker, error) {
	l, err := fromClients(nodes, opts)
	if err != nil {
		return nil, err
	}
	return l.start(ctx)
}

// Open is like [New], but makes the clients from URLs and closes them with the
// Locker. It takes redis://, rediss://, valkey://, valkeys://, unix:// and host:port.
func Open(ctx context.Context, urls []string, opts ...Option) (*Locker, error) {
	l, err := fromURLs(urls, opts)
	if err != nil {
		return nil, err
	}
	return l.start(ctx)
}

func newLocker(clients []redis.UniversalClient, addrs []string, cfg config) *Locker {
	l := &Locker{cfg: cfg, random: rand.New(rand.NewChaCha8(cfg.seed))}
	l.clock, l.addrs, l.id = cfg.clock, addrs, l.randomText(node.ClientLen)
	l.timeouts, l.renewals = newAlarms(&cfg), newAlarms(&cfg)
	l.life, l.stop = context.WithCancel(context.Background())
	l.admission.nodes = make([]standing, len(clients))
	shared := &node.Config{
		Clock: cfg.clock, Client: l.id, MaxTTL: cfg.maxTTL, Quarantine: outlasting(cfg.maxTTL),
		Go: l.group.Go, Step: cfg.step, Observe: l.observe,
	}
	mode := node.Look
	if cfg.plain {
		mode = node.Plain
	}
	for i, client := range clients {
		l.nodes = append(l.nodes, node.New(shared, i, client, mode))
	}
	return l
}

func (l *Locker) start(ctx context.Context) (*Locker, error) {
	if err := l.join(ctx); err != nil {
		_ = l.Close()
		return nil, err
	}
	l.group.Go(l.patrol)
	return l, nil
}

// Acquire waits its turn for name and returns the lease, which is renewed
// until it is released. The context bounds the wait only; its end does not end
// the lease. When it ends first, the error matches both the context's error
// and the last refusal, [ErrHeld] or [ErrNoQuorum].
func (l *Locker) Acquire(ctx context.Context, name string, opts ...LockOption) (*Lease, error) {
	if err := l.enter(); err != nil {
		return nil, err
	}
	defer l.leave()
	return l.acquire(ctx, name, opts)
}

// TryAcquire is like [Locker.Acquire], but does not wait for a holder. Of
// several simultaneous callers on a free name, exactly one wins.
func (l *Locker) TryAcquire(ctx context.Context, name string, opts ...LockOption) (*Lease, error) {
	return l.Acquire(ctx, name, append(opts[:len(opts):len(opts)], WithoutWaiting())...)
}

// Do runs fn under the lock, on the caller's goroutine, and releases it when
// fn returns or panics. The context of fn ends with ctx or with the lease, and
// the lease is renewed until fn returns even if ctx has ended.
//
// If the lease was lost meanwhile, the error matches [ErrLost] whatever fn
// returned. A release that the nodes did not confirm is no error.
func (l *Locker) Do(ctx context.Context, name string, fn func(context.Context, *Lease) error, opts ...LockOption) (err error) {
	if fn == nil {
		return invalidf("Do needs a function to run")
	}
	if err := l.enter(); err != nil {
		return err
	}
	defer l.leave()
	lease, err := l.acquire(ctx, name, opts)
	if err != nil {
		return err
	}
	work := lease.bind(ctx)
	defer func() {
		closed := errors.Is(context.Cause(work), ErrClosed)
		switch released := lease.Release(); {
		case errors.Is(released, ErrLost) && !errors.Is(err, released):
			err = errors.Join(released, err)
		case closed && err != nil && !errors.Is(err, ErrClosed):
			err = errors.Join(ErrClosed, err)
		}
	}()
	return fn(work, lease)
}

func (l *Locker) acquire(ctx context.Context, name string, opts []LockOption) (*Lease, error) {
	req, err := l.cfg.newRequest(name, opts)
	if err != nil {
		return nil, err
	}
	if lease, err := l.nested(ctx, req); lease != nil || err != nil {
		return lease, err
	}
	if l.cfg.hooks == nil {
		return l.contend(ctx, req)
	}
	began := l.clock.Now()
	lease, err := l.contend(ctx, req)
	event := Event{Kind: EventAcquire, Name: name, Duration: l.clock.Now().Sub(began), Err: err}
	if lease != nil {
		event.Token = lease.Token()
	}
	l.emit(ctx, event)
	return lease, err
}

// Close ends the contexts of all leases with [ErrClosed], gives running
// [Locker.Do] calls a second to return, and waits for releases to reach every
// live node. It takes at most two seconds and may be repeated. A lease that
// was not released keeps its name until its TTL has passed, since its work may
// still be running.
func (l *Locker) Close() error {
	var err error
	l.closeOnce.Do(func() { err = l.shutDown() })
	return err
}

func (l *Locker) shutDown() error {
	deadline, cancel := l.withTimeout(context.Background(), node.IOTimeout)
	defer cancel()
	l.endCalls(deadline)

	l.withdraw()
	var drains []<-chan struct{}
	for _, n := range l.nodes {
		drains = append(drains, n.Drain())
	}
	for _, drained := range drains {
		waitFor(deadline, drained)
	}
	for _, n := range l.nodes {
		n.Stop()
	}

	var errs []error
	for _, client := range l.owned {
		errs = append(errs, client.Close())
	}
	joined := make(chan struct{})
	go func() {
		_ = l.group.Wait() // its goroutines return no errors
		close(joined)
	}()
	waitFor(deadline, joined)
	l.timeouts.tidy()
	l.renewals.tidy()
	return errors.Join(errs...)
}

func (l *Locker) endCalls(deadline context.Context) {
	l.mu.Lock()
	l.quiet = make(chan struct{}, 1)
	if l.calls == 0 {
		poke(l.quiet)
	}
	holds := l.holds
	l.holds = nil
	l.mu.Unlock()

	for _, h := range holds {
		h.close()
	}
	l.stop()
	grace, cancel := l.withTimeout(deadline, node.IOTimeout/2)
	defer cancel()
	waitFor(grace, l.quiet)
}

func (l *Locker) enter() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.quiet != nil {
		return ErrClosed
	}
	l.calls++
	return nil
}

func (l *Locker) leave() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.calls--; l.calls == 0 && l.quiet != nil {
		poke(l.quiet)
	}
}

// remember adds h to the holds that Close ends, unless Close has begun.
func (l *Locker) remember(h *hold) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.quiet == nil {
		h.index, l.holds = len(l.holds), append(l.holds, h)
	}
	return l.quiet == nil
}

func (l *Locker) forget(h *hold) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if last := len(l.holds) - 1; last >= 0 { // Close takes them all
		l.holds[h.index], l.holds[last].index = l.holds[last], h.index
		l.holds[last], l.holds = nil, l.holds[:last]
	}
}

// withTimeout stands in for the clock's own, whose mock races and carries a
// deadline that sockets would act on.
func (l *Locker) withTimeout(parent context.Context, d time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(parent)
	timer := l.clock.AfterFunc(d, cancel)
	return ctx, func() {
		timer.Stop()
		cancel()
	}
}

func waitFor(ctx context.Context, c <-chan struct{}) {
	select {
	case <-c:
	case <-ctx.Done():
	}
}

// sleep returns after d, or sooner if woken is poked. It fails if ctx ends or
// the Locker is closed. A d of zero sets no limit.
func (l *Locker) sleep(ctx context.Context, d time.Duration, woken chan struct{}) error {
	if woken == nil {
		woken = make(chan struct{}, 1)
	}
	if d > 0 {
		defer l.clock.AfterFunc(d, func() { poke(woken) }).Stop()
	}
	select {
	case <-woken:
	case <-ctx.Done():
	case <-l.life.Done():
	}
	return l.interrupted(ctx)
}

func (l *Locker) interrupted(ctx context.Context) error {
	if l.life.Err() != nil {
		return ErrClosed
	}
	return ctx.Err()
}
