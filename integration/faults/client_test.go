//go:build unix

package faults

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"time"

	"github.com/redis/go-redis/v9/logging"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/integration/faults/history"
)

const (
	// clientEnv turns the test binary into a client. Its value is a clientConfig.
	clientEnv = "REDLOCK_FAULTS_CLIENT"

	ttl   = 800 * time.Millisecond // and MaxTTL, so that a quarantine has no time to spare
	slots = 3
)

type clientConfig struct {
	Name  string
	Addrs []string
	Plain bool
}

// A role is one goroutine of each client, which takes the same kind of lease again and again.
type role struct {
	name  string
	kind  history.Kind
	names []string
}

func roles() []role {
	return []role{
		{"mutex", history.Exclusive, []string{"job"}},
		{"writer", history.Exclusive, []string{"table"}},
		{"reader", history.Shared, []string{"table"}},
		{"first seat", history.Semaphore, []string{"pool"}},
		{"second seat", history.Semaphore, []string{"pool"}},
		{"set", history.Several, []string{"a", "b", "c"}},
		{"member", history.Exclusive, []string{"b"}},
	}
}

func (r role) of(client string) string { return client + " " + r.name }

// runClient writes its leases to standard output until it is killed or its input ends.
func runClient(configText string) error {
	var config clientConfig
	if err := json.Unmarshal([]byte(configText), &config); err != nil {
		return err
	}
	logging.Disable()
	opts := []redlock.Option{redlock.WithMaxTTL(ttl)}
	if config.Plain {
		opts = append(opts, redlock.WithPlainRedlock())
	}
	locker, err := redlock.Open(context.Background(), config.Addrs, opts...)
	if err != nil {
		return err
	}

	// The process exits with the first of these, as abruptly as when it is killed.
	ended := make(chan error)
	for _, r := range roles() {
		go func() { ended <- r.play(locker, config.Name) }()
	}
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		ended <- errors.New("the test has ended")
	}()
	return <-ended
}

func (r role) play(locker *redlock.Locker, client string) error {
	// Each line is one short write to a pipe, so lines never mix and a kill tears none.
	out := json.NewEncoder(os.Stdout)
	report := func(l history.Lease) { _ = out.Encode(l) }
	for {
		rand.Shuffle(len(r.names), func(i, j int) { r.names[i], r.names[j] = r.names[j], r.names[i] })
		want := history.Lease{Client: r.of(client), Kind: r.kind, Names: r.names, Limit: slots}
		if r.kind == history.Several {
			want.Names = r.names[:2+rand.N(2)]
		}
		hold := rand.N(ttl / 10)
		// Long holds need renewal, are what most faults land on, and let a name with room fill up.
		if rand.N(8) == 0 || (r.kind == history.Shared || r.kind == history.Semaphore) && rand.N(2) == 0 {
			hold = rand.N(ttl * 3 / 2)
		}
		var opts []redlock.LockOption
		if rand.N(5) == 0 {
			opts = append(opts, redlock.WithoutWaiting())
		}
		err := history.Hold(context.Background(), locker, want, hold, report, opts...)
		if err != nil && (len(opts) == 0 || !errors.Is(err, redlock.ErrHeld) && !errors.Is(err, redlock.ErrNoQuorum)) {
			return fmt.Errorf("%s: %w", want.Client, err)
		}
		time.Sleep(rand.N(ttl / 10))
	}
}
