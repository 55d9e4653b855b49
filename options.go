package redlock

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/benbjohnson/clock"
)

const (
	defaultMaxTTL = time.Minute
	longestMaxTTL = 7 * 24 * time.Hour
)

// An Option configures a [Locker].
type Option func(*config)

type config struct {
	maxTTL       time.Duration
	clock        clock.Clock
	newNodes     bool
	changeMaxTTL bool
	plain        bool
	tls          *tls.Config
	hooks        []func(context.Context, Event)

	label string
	seed  [32]byte       // of all the Locker's random choices
	step  func(lane int) // lets a simulation order the Locker's goroutines; see node.Config.Step
}

// The lanes of config.step that are not a node's.
const (
	alarmLane = iota - 1
	callerLane
)

func newConfig(opts []Option) (config, error) {
	host, _ := os.Hostname() // the label is only for people
	c := config{maxTTL: defaultMaxTTL, clock: clock.New(), label: fmt.Sprintf("%s:%d", host, os.Getpid())}
	_, _ = rand.Read(c.seed[:]) // it cannot fail
	for _, opt := range opts {
		if opt == nil {
			return c, invalidf("an Option is nil")
		}
		opt(&c)
	}
	switch {
	case c.clock == nil:
		return c, invalidf("WithClock was given nil")
	case c.maxTTL > longestMaxTTL:
		return c, invalidf("a MaxTTL of %v is over the limit of %v; leases renew themselves, so it need not cover the work", c.maxTTL, longestMaxTTL)
	case c.changeMaxTTL && c.plain:
		return c, invalidf("WithPlainRedlock keeps no MaxTTL on the nodes, so WithMaxTTLChange has nothing to change")
	}
	return c, checkTTL("MaxTTL", c.maxTTL)
}

// WithMaxTTL sets the longest TTL that any client of these nodes may use. It
// is also how long a node that may have lost data waits before it votes again.
// All clients must agree on it. The default is one minute.
func WithMaxTTL(d time.Duration) Option { return func(c *config) { c.maxTTL = d } }

// WithMaxTTLChange makes [New] write its MaxTTL to the nodes instead of
// refusing nodes that have another. Stop the clients of the old MaxTTL first.
// All nodes must answer. After a change to a lower MaxTTL they vote only when
// the old one has passed, unless [WithNewNodes] says that nothing is held.
func WithMaxTTLChange() Option { return func(c *config) { c.changeMaxTTL = true } }

// WithClock sets the source of all time readings and timers, for tests.
func WithClock(c clock.Clock) Option { return func(cfg *config) { cfg.clock = c } }

// WithNewNodes gives your word that no lease is held on these nodes, so that
// nodes which have just started vote at once. It has an effect only if all of
// them answer [New] and none votes yet. It is for tests and first deployments:
// a service that always gives it is unsafe when all nodes restart together.
func WithNewNodes() Option { return func(c *config) { c.newNodes = true } }

// WithPlainRedlock turns admission off, for servers that deny INFO and for
// Sentinel clients. A node that restarts, fails over or evicts then votes at
// once, which can give a name two holders.
func WithPlainRedlock() Option { return func(c *config) { c.plain = true } }

// WithTLS sets the TLS configuration, such as a private CA or a client
// certificate, of the clients that [Open] makes. All its nodes but Unix
// sockets then use TLS. With nil, as without it, only rediss:// and valkeys:// do.
func WithTLS(t *tls.Config) Option { return func(c *config) { c.tls = t } }

// WithHook adds a function that hears every [Event]. It is called on many
// goroutines and must not block. The context carries the values of the call
// that the event belongs to, if there is one.
func WithHook(hook func(context.Context, Event)) Option {
	return func(c *config) {
		if hook != nil {
			c.hooks = append(c.hooks, hook)
		}
	}
}

// WithLogger logs lost leases, calls without a quorum and changes in a node's
// standing, and at debug level every other acquire and release. By default
// nothing is logged.
func WithLogger(logger *slog.Logger) Option {
	if logger == nil {
		return WithHook(nil)
	}
	return WithHook(func(ctx context.Context, e Event) { logEvent(ctx, logger, e) })
}

// A LockOption configures one call that takes a lock.
type LockOption func(*request)

// WithTTL sets how long the lock outlives a holder that dies. It need not
// cover the work, since the lease is renewed. The default is 30 seconds, or
// MaxTTL if that is less.
func WithTTL(d time.Duration) LockOption { return func(r *request) { r.ttl = d } }

// WithGrace sets how long before a rival can be granted the lease's context
// ends. The default is a tenth of the TTL, and the most is half.
func WithGrace(d time.Duration) LockOption {
	return func(r *request) { r.grace, r.graceGiven = d, true }
}

// WithoutWaiting makes the call try once, as [Locker.TryAcquire] does.
func WithoutWaiting() LockOption { return func(r *request) { r.once = true } }

// WithoutRenewal makes a fixed lease, which ends with its TTL unless
// [Lease.Extend] is called.
func WithoutRenewal() LockOption { return func(r *request) { r.fixed = true } }

// WithMaxHold ends the lease with [ErrMaxHold] this long after its grant, and
// frees the name when the grace period has passed too, so that a hung holder
// does not keep it for ever. It may be above MaxTTL. Zero means no limit.
func WithMaxHold(d time.Duration) LockOption { return func(r *request) { r.maxHold = d } }

// WithMinHold keeps the name held for at least this long after its grant, even
// if the lease is released or the process ends, so that a short scheduled job
// does not run twice. It implies [WithoutWaiting], and is at most MaxTTL.
func WithMinHold(d time.Duration) LockOption { return func(r *request) { r.minHold = d } }

// WithReentry lets a call whose context already holds the name go ahead at
// once, with the same token and timing. The name is freed when the outer and
// all inner leases are released. Goroutines that share the context can all
// enter this way, so it does not exclude them from each other.
func WithReentry() LockOption { return func(r *request) { r.reenter = true } }

// WithLabel sets the text that [Locker.Inspect] shows for the holder, of up to
// 4 KiB. The default is the host name and the process id.
func WithLabel(label string) LockOption { return func(r *request) { r.label = label } }

// WithShared takes the name for reading: beside other shared leases, and apart
// from exclusive ones. A shared lease has no token.
func WithShared() LockOption { return func(r *request) { r.shared = true } }

// WithLimit takes one of the name's k slots, as a semaphore. Each slot has a
// fence of its own. All clients must give the same k, from 1 to 1,024.
func WithLimit(k int) LockOption { return func(r *request) { r.slots, r.slotsGiven = k, true } }

// WithNames takes these names as well, all or none, under one lease and one
// token. Order and repeats do not matter. A lease has at most 1,024 names.
func WithNames(names ...string) LockOption {
	return func(r *request) { r.more = append(r.more, names...) }
}
