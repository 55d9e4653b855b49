package sqlfence

import (
	"database/sql"
	"fmt"
	"regexp"
	"time"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/fence/internal/mark"
)

const maxIdleTimeout = 24 * time.Hour

// PostgreSQL cuts a name at 63 bytes, and "_floors" takes seven.
var tablePrefix = regexp.MustCompile(`^([a-z_][a-z0-9_]{0,62}\.)?[a-z_][a-z0-9_]{0,55}$`)

type config struct {
	dialect     Dialect
	table       string
	isolation   sql.IsolationLevel
	idleTimeout time.Duration
	retention   time.Duration
}

// An Option changes a setting of a [Store].
type Option func(*config)

// WithTablePrefix names the store's tables prefix_marks and prefix_floors. The
// prefix is in lower case and may start with a schema and a dot. The default is
// "redlock".
func WithTablePrefix(prefix string) Option { return func(c *config) { c.table = prefix } }

// WithIsolation sets the isolation level of [Store.Do]. The default is the database's.
func WithIsolation(level sql.IsolationLevel) Option { return func(c *config) { c.isolation = level } }

// WithIdleTimeout sets how long a fenced transaction may stay silent before the
// database ends it, so that a frozen holder does not block its successor. The
// default is 30 s. Zero leaves the database's own settings alone. MySQL rounds
// it up to seconds. SQLite has no such limit and ignores it.
func WithIdleTimeout(d time.Duration) Option { return func(c *config) { c.idleTimeout = d } }

// WithRetention sets how long an unused mark is kept. The default is 24 hours.
// Keep it above the longest time for which a lease is held.
func WithRetention(d time.Duration) Option { return func(c *config) { c.retention = d } }

func configure(d Dialect, opts []Option) (config, error) {
	c := config{dialect: d, table: "redlock", idleTimeout: 30 * time.Second, retention: mark.DefaultRetention}
	for _, opt := range opts {
		opt(&c)
	}
	switch {
	case d != Postgres && d != MySQL && d != SQLite:
		return c, fmt.Errorf("%w: unknown dialect %.80q; use sqlfence.Postgres, sqlfence.MySQL or sqlfence.SQLite", redlock.ErrInvalid, d)
	case !tablePrefix.MatchString(c.table):
		return c, fmt.Errorf("%w: table prefix %.130q; use up to 56 lower-case letters, digits and underscores, after an optional schema and a dot", redlock.ErrInvalid, c.table)
	case c.idleTimeout < 0 || c.idleTimeout > maxIdleTimeout:
		return c, fmt.Errorf("%w: the idle timeout is %v; use up to %v, or 0 for the database's own", redlock.ErrInvalid, c.idleTimeout, maxIdleTimeout)
	}
	return c, mark.ValidateRetention(c.retention)
}
