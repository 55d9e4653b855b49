package redlockotel_test

import (
	"fmt"
	"log/slog"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/redlock/redlock"
)

// A transcript is a log that may be read while it is written.
type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *transcript) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *transcript) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func TestTheLoggerReportsTroubleAndKeepsRoutineAtDebug(t *testing.T) {
	t.Parallel()
	var log transcript
	b := newBackend(t)
	locker, servers := start(t, redlock.WithLogger(slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug}))), b.option)
	wantLine := func(format string, args ...any) {
		t.Helper()
		pattern := regexp.MustCompile(fmt.Sprintf(format, args...))
		eventually(t, func() error {
			if !pattern.MatchString(log.String()) {
				return fmt.Errorf("no line matches %s in:\n%s", pattern, &log)
			}
			return nil
		})
	}
	for _, addr := range servers.Addrs() {
		wantLine(`level=INFO msg="redlock: node state" node=%s voting=true\n`, addr)
	}

	lease := acquire(t.Context(), t, locker, "a\nb")
	wantLine(`level=DEBUG msg="redlock: acquire" name="a\\nb" token=%d duration=\S+\n`, lease.Token())
	_, err := locker.TryAcquire(t.Context(), "a\nb")
	wantErr(t, err, redlock.ErrHeld)
	wantLine(`level=DEBUG msg="redlock: acquire" .* error="redlock: the lock is held`)
	wantErr(t, lease.Release(), nil)
	wantLine(`level=DEBUG msg="redlock: release" name="a\\nb" token=%d duration=\S+\n`, lease.Token())

	lease = acquire(t.Context(), t, locker, "job")
	wantErr(t, servers[0].RestartEmpty(), nil)
	wantLine(`level=WARN msg="redlock: node state" node=%s voting=false error="in quarantine`, servers[0].Addr())
	servers[1].Kill()
	servers[2].Kill()
	wantLine(`level=WARN msg="redlock: node state" node=%s voting=false error=`, servers[1].Addr())
	wantLine(`level=WARN msg="redlock: lost" name=job token=%d .* error="redlock: the lease was lost`, lease.Token())
	_, err = locker.TryAcquire(t.Context(), "job")
	wantErr(t, err, redlock.ErrNoQuorum)
	wantLine(`level=WARN msg="redlock: acquire" name=job .* error="redlock: no quorum`)

	b.await(t, map[string]float64{"redlock.losses lost": 1}) // neither option displaces the other
	if text := log.String(); strings.Contains(text, password) || strings.Contains(text, "node reply") {
		t.Errorf("the log has a password or round trips:\n%s", text)
	}
}
