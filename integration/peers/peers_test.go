package peers

import (
	"context"
	"crypto/rand"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/bsm/redislock"
	"github.com/go-redsync/redsync/v4"
	redsyncredis "github.com/go-redsync/redsync/v4/redis"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/integration/faults/history"
	"github.com/redlock/redlock/internal/redistest"
)

const (
	name     = "job"
	ttl      = 3 * time.Second // of every client, and MaxTTL
	patience = time.Minute
)

func TestMain(m *testing.M) { redistest.RunIdle(m) }

// An oldLock is a grant of another library.
type oldLock struct {
	until   time.Time
	release func()
}

// An oldClient tries once for name, and returns nil if it does not get it.
type oldClient func(context.Context) *oldLock

func newRedsync(servers redistest.Servers) oldClient {
	var pools []redsyncredis.Pool
	for _, client := range servers.Clients() {
		pools = append(pools, goredis.NewPool(client))
	}
	return func(ctx context.Context) *oldLock {
		// On a busy machine the default factor leaves too little time for a round trip.
		mutex := redsync.New(pools...).NewMutex(name, redsync.WithExpiry(ttl), redsync.WithTimeoutFactor(0.5))
		if mutex.TryLockContext(ctx) != nil {
			return nil
		}
		return &oldLock{mutex.Until(), func() { _, _ = mutex.Unlock() }}
	}
}

// newRedislock uses the first server alone, since bsm/redislock knows no more.
func newRedislock(servers redistest.Servers) oldClient {
	client := redislock.New(servers[:1].Clients()[0])
	return func(ctx context.Context) *oldLock {
		until := time.Now().Add(ttl)
		lock, err := client.Obtain(ctx, name, ttl, nil)
		if err != nil {
			return nil
		}
		return &oldLock{until, func() { _ = lock.Release(context.Background()) }}
	}
}

func (try oldClient) mustLock(t *testing.T) *oldLock {
	t.Helper()
	lock := try(t.Context())
	if lock == nil {
		t.Fatal("the old client did not get the name")
	}
	return lock
}

type peer struct {
	name  string
	nodes int
	start func(redistest.Servers) oldClient
}

func peers() []peer { return []peer{{"redsync", 5, newRedsync}, {"redislock", 1, newRedislock}} }

func open(t *testing.T, servers redistest.Servers, opts ...redlock.Option) *redlock.Locker {
	t.Helper()
	locker, err := redlock.Open(t.Context(), servers.Addrs(), append([]redlock.Option{redlock.WithMaxTTL(ttl)}, opts...)...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = locker.Close() })
	return locker
}

func acquire(t *testing.T, locker *redlock.Locker) *redlock.Lease {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	lease, err := locker.Acquire(ctx, name)
	if err != nil {
		t.Fatal(err)
	}
	return lease
}

func TestOldAndNewClientsTakeTurns(t *testing.T) {
	t.Parallel()
	for _, p := range peers() {
		for _, flavor := range redistest.Flavors() {
			t.Run(p.name+"/"+string(flavor), func(t *testing.T) {
				t.Parallel()
				servers := redistest.Run(t, flavor, p.nodes)
				lockers := []*redlock.Locker{open(t, servers, redlock.WithNewNodes()), open(t, servers)}
				for _, kind := range []history.Kind{history.Exclusive, history.Shared, history.Semaphore, history.Several} {
					want := history.Lease{Kind: kind, Names: []string{name}, Limit: 2}
					if kind == history.Several {
						want.Names = []string{"other", name}
					}
					if culprits := history.Conflict(takeTurns(t, p.start(servers), lockers, want)); culprits != nil {
						t.Errorf("these leases conflict: %v", culprits)
					}
				}
			})
		}
	}
}

// takeTurns runs two clients of each library until each library has had the name often.
func takeTurns(t *testing.T, old oldClient, lockers []*redlock.Locker, want history.Lease) []history.Lease {
	t.Helper()
	const hold, rest, retry, enough = 10 * time.Millisecond, 50 * time.Millisecond, 20 * time.Millisecond, 10
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	var log history.Log
	var clients sync.WaitGroup
	want.Client = "redlock"
	for _, locker := range lockers {
		clients.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(rest) {
				if err := history.Hold(ctx, locker, want, hold, log.Add); err != nil && ctx.Err() == nil {
					t.Error(err)
				}
			}
		})
		clients.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(retry) {
				if old.hold(t.Context(), hold, &log) {
					time.Sleep(rest)
				}
			}
		})
	}

	var grants map[string]int
	for ; min(grants["redlock"], grants["old"]) < enough && ctx.Err() == nil; grants = log.Grants(time.Time{}) {
		time.Sleep(rest)
	}
	if ctx.Err() != nil {
		t.Errorf("%s: the grants are %v, want %d of each library", want.Kind, grants, enough)
	}
	cancel()
	clients.Wait()
	return log.Leases()
}

func (try oldClient) hold(ctx context.Context, d time.Duration, log *history.Log) (won bool) {
	l := history.Lease{ID: rand.Text(), Client: "old", Kind: history.Foreign, Names: []string{name}, Called: time.Now()}
	lock := try(ctx)
	if lock == nil {
		return false
	}
	defer lock.release()
	l.Granted = time.Now()
	time.Sleep(d)
	if l.Until = time.Now(); lock.until.Before(l.Until) {
		l.Until = lock.until
	}
	log.Add(l)
	return true
}

func TestOldHolderIsShownButNotTouched(t *testing.T) {
	t.Parallel()
	for _, p := range peers() {
		t.Run(p.name, func(t *testing.T) {
			t.Parallel()
			servers := redistest.Run(t, redistest.Redis7, p.nodes)
			locker := open(t, servers, redlock.WithNewNodes())
			p.start(servers).mustLock(t)
			if _, err := locker.Revoke(t.Context(), name); !errors.Is(err, redlock.ErrInvalid) {
				t.Errorf("Revoke gave error %v, want ErrInvalid", err)
			}
			if list, err := locker.List(t.Context()); err != nil || len(list) > 0 {
				t.Errorf("List gave %v and error %v, want nothing", list, err)
			}
			if s, err := locker.Inspect(t.Context(), name); err != nil || len(s.Holders) != 1 || !s.Holders[0].Foreign {
				t.Errorf("Inspect gave %+v and error %v, want one foreign holder", s, err)
			}
		})
	}
}

func restartEmpty(t *testing.T, servers redistest.Servers) {
	t.Helper()
	for _, s := range servers {
		if err := s.RestartEmpty(); err != nil {
			t.Fatal(err)
		}
	}
}

func TestOnlyNewClientsWaitAfterNodesForget(t *testing.T) {
	t.Parallel()
	for _, p := range peers() {
		t.Run(p.name+" is waited for", func(t *testing.T) {
			t.Parallel()
			servers := redistest.Run(t, redistest.Redis7, p.nodes)
			locker := open(t, servers, redlock.WithNewNodes())
			lock := p.start(servers).mustLock(t)
			restartEmpty(t, servers)
			if acquire(t, locker); time.Now().Before(lock.until) {
				t.Errorf("granted %v before the old client's lock ends", time.Until(lock.until))
			}
		})
		t.Run(p.name+" does not wait", func(t *testing.T) {
			t.Parallel()
			servers := redistest.Run(t, redistest.Redis7, p.nodes)
			locker := open(t, servers, redlock.WithNewNodes(), redlock.WithMaxTTL(time.Minute))
			lease := acquire(t, locker)
			restartEmpty(t, servers)
			if p.start(servers).mustLock(t); lease.ValidFor() == 0 {
				t.Error("the lease ended first; docs/migrating.md says that an old client does not wait for it")
			}
		})
	}
}

func TestRedislockDoesNotExcludeAQuorumOfThree(t *testing.T) {
	t.Parallel()
	servers := redistest.Run(t, redistest.Redis7, 3)
	locker := open(t, servers, redlock.WithNewNodes())
	lock := newRedislock(servers).mustLock(t)
	if acquire(t, locker); time.Now().After(lock.until) {
		t.Error("the quorum waited for one node's key; docs/migrating.md says that it does not")
	}
}
