package redlock

import (
	"strings"
	"time"

	"github.com/redlock/redlock/internal/node"
)

// MaxNameLen is the length of the longest name, in bytes.
const MaxNameLen = 4096

const (
	defaultTTL  = 30 * time.Second
	shortestTTL = 5 * time.Millisecond
	maxNames    = 1024
	maxSlots    = 1024
	maxLabelLen = 4096
)

// A request is a checked call for a lock.
type request struct {
	keys []node.Key // distinct; the first is the name of the call
	one  [1]node.Key
	more []string

	label                        string
	ttl, grace, minHold, maxHold time.Duration
	slots                        int

	shared, once, fixed, reenter bool
	graceGiven, slotsGiven       bool
}

func (c *config) newRequest(name string, opts []LockOption) (*request, error) {
	r := &request{ttl: min(defaultTTL, c.maxTTL), label: c.label}
	for _, opt := range opts {
		if opt == nil {
			return nil, invalidf("a LockOption is nil")
		}
		opt(r)
	}
	if !r.graceGiven {
		r.grace = r.ttl / 10
	}
	r.once = r.once || r.minHold > 0
	if err := r.setKeys(name); err != nil {
		return nil, err
	}
	if err := r.checkTimes(c.maxTTL); err != nil {
		return nil, err
	}
	return r, r.checkKind()
}

func (r *request) name() string { return r.keys[0].Name }

// limit is the kind of lock, as the nodes write it.
func (r *request) limit() int {
	if r.shared {
		return node.Shared
	}
	return r.slots
}

func (r *request) setKeys(name string) error {
	if err := checkName(name); err != nil {
		return err
	}
	r.keys = append(r.one[:0], node.NewKey(name))
	if len(r.more) == 0 {
		return nil
	}
	seen := map[string]bool{name: true}
	for _, name := range r.more {
		if err := checkName(name); err != nil {
			return err
		}
		if !seen[name] {
			seen[name], r.keys = true, append(r.keys, node.NewKey(name))
		}
		if len(r.keys) > maxNames {
			return invalidf("one lease takes at most %d names; lock a name that stands for them all", maxNames)
		}
	}
	r.more = nil
	return nil
}

func checkName(name string) error {
	switch {
	case len(name) > MaxNameLen:
		return invalidf("the name has %d bytes, over the limit of %d; lock a hash of it", len(name), MaxNameLen)
	case strings.TrimSpace(name) == "":
		return invalidf("the name is empty or blank; name the thing to lock")
	case strings.HasPrefix(name, node.Reserved):
		return invalidf("the name %.200q starts with the reserved prefix %q; choose another", name, node.Reserved)
	}
	return nil
}

func checkTTL(what string, ttl time.Duration) error {
	if ttl < shortestTTL {
		return invalidf("a %s of %v is too short: it must be positive and outlast the clock drift, so at least %v (a bare number is nanoseconds)",
			what, ttl, shortestTTL)
	}
	return nil
}

func (r *request) checkTimes(maxTTL time.Duration) error {
	switch {
	case r.ttl < shortestTTL:
		return checkTTL("TTL", r.ttl)
	case r.ttl > maxTTL:
		return invalidf("a TTL of %v is above MaxTTL, %v; use a shorter one, since the lease is renewed while you hold it, "+
			"or raise WithMaxTTL (--max-ttl) on all clients", r.ttl, maxTTL)
	case r.grace < 0 || r.grace > r.ttl/2 || validity(r.ttl)-r.grace <= renewAfter(r.ttl):
		return invalidf("a grace of %v does not fit a TTL of %v; it must be from zero to half the TTL, and leave time to renew", r.grace, r.ttl)
	case r.minHold < 0 || r.maxHold < 0:
		return invalidf("a minimum or maximum hold cannot be negative")
	case r.minHold > maxTTL:
		return invalidf("a minimum hold of %v is above MaxTTL, %v; use a shorter one, or raise WithMaxTTL (--max-ttl) on all clients", r.minHold, maxTTL)
	case r.maxHold > 0 && r.maxHold < max(r.minHold, shortestTTL):
		return invalidf("a maximum hold of %v is too short; it must be at least %v", r.maxHold, max(r.minHold, shortestTTL))
	}
	return nil
}

func (r *request) checkKind() error {
	switch {
	case len(r.label) > maxLabelLen:
		return invalidf("the label has %d bytes, over the limit of %d", len(r.label), maxLabelLen)
	case !r.slotsGiven:
		return nil
	case r.slots < 1 || r.slots > maxSlots:
		return invalidf("a semaphore has from 1 to %d slots, not %d", maxSlots, r.slots)
	case r.shared || len(r.keys) > 1:
		return invalidf("a semaphore has one name and is not shared; take it in a call of its own")
	}
	if longest := MaxNameLen - len(node.SlotName("", maxSlots)); len(r.name()) > longest {
		return invalidf("the name has %d bytes, and a semaphore's has at most %d; lock a hash of it", len(r.name()), longest)
	}
	return nil
}
