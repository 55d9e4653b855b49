package node

import (
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"syscall"
	"time"
)

// Why a node does not vote. Errors from this package match at most one of
// ErrDenied, ErrUnfit and ErrDisagrees.
var (
	ErrDenied    = errors.New("access denied")
	ErrUnfit     = errors.New("it cannot be a node")
	ErrDisagrees = errors.New("it disagrees with this client") // no lock is safe while this lasts
	ErrUnmarked  = errors.New("it has not been admitted")
	ErrSilent    = errors.New("no answer")
	ErrStopped   = errors.New("the locker is closed")
)

// A Quarantine is the standing of a node that may have forgotten a lease.
type Quarantine struct {
	Reason string // as the marker words it
	Left   time.Duration
}

func (q *Quarantine) Error() string {
	why := map[string]string{
		"empty":     "it is new, or was restarted empty or flushed",
		"restart":   "it was restarted",
		"promotion": "it was promoted from a replica",
		"eviction":  "it lost keys to eviction; set maxmemory-policy to noeviction",
		"moved":     "its address moved to another server",
		"maxttl":    "its MaxTTL was lowered",
		"founded":   "its clock went back",
	}[q.Reason]
	return fmt.Sprintf("in quarantine for another %v (%s)", q.Left.Round(time.Millisecond), why)
}

// explain adds the way out to the errors of Redis that have one. It goes by
// the text, since that is all that is left of an error inside a script.
func explain(err error) error {
	text := err.Error()
	has := func(parts ...string) bool {
		for _, part := range parts {
			if strings.Contains(text, part) {
				return true
			}
		}
		return false
	}
	switch {
	// Before a login, Redis takes a long command for a protocol error.
	case has("WRONGPASS", "NOAUTH", "invalid password", "without any password configured", "Protocol error: unauthenticated"):
		return fmt.Errorf("%w: the password or user name is wrong or missing", ErrDenied)
	case has("x509: "):
		return fmt.Errorf("%w: %w; check the host name, and give the server's CA with WithTLS (--cacert)", ErrDenied, err)
	case connectionBroke(err):
		return errHungUp
	case has("with args beginning with"): // the arguments may be a password
		command, _, _ := strings.Cut(text, ", with args")
		return fmt.Errorf("%w: %s", ErrUnfit, command)
	case has("NOPERM", "ACL failure", "can't run this command", "can't access"):
		return fmt.Errorf("%w: %w; docs/deployment.md has the ACL line", ErrDenied, err)
	case has("OOM command not allowed"):
		return errors.New("it is out of memory (OOM); free some, or raise maxmemory")
	case has("READONLY"):
		return errReplica
	case has("CROSSSLOT", "CLUSTERDOWN", "MOVED "):
		return fmt.Errorf("%w: it is part of a Redis Cluster, where a failover can give two votes; use standalone servers", ErrUnfit)
	}
	return err
}

var errHungUp = errors.New("it closed the connection")

var errReplica = fmt.Errorf("%w: it is a read-only replica; give the address of an independent master", ErrUnfit)

func connectionBroke(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) ||
		errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}

func neverConnected(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "dial"
}
