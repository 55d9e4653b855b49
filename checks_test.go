package redlock_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/redlock/redlock"
)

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
	for began := time.Now(); !holds(); {
		waited := time.Since(began)
		if waited > longWait {
			t.Fatalf("timed out waiting until %s", what)
		}
		time.Sleep(5*time.Millisecond + waited/50) // on a busy machine, asking must not starve what it waits for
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

// leakCheck returns a function that waits until the process has no goroutine
// that it did not have before. The test must not be parallel.
func leakCheck(t *testing.T) func() {
	// A test's own go-redis clients each have a goroutine until its end, when TestMain looks for them.
	ignored := []goleak.Option{
		goleak.IgnoreCurrent(),
		goleak.IgnoreTopFunction("github.com/redis/go-redis/v9/maintnotifications.(*CircuitBreakerManager).cleanupLoop"),
	}
	return func() {
		t.Helper()
		for deadline := time.Now().Add(longWait); time.Now().Before(deadline); {
			if goleak.Find(ignored...) == nil {
				return
			}
		}
		goleak.VerifyNone(t, ignored...)
	}
}
