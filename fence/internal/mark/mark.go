// Package mark holds the rules that every fenced store shares. ID and Counter
// are part of each store's format and never change.
package mark

import (
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/internal/node"
)

// DefaultRetention is how long an unused mark is kept.
const DefaultRetention = 24 * time.Hour

const tokenLimit = 1 << 53

// ID stands for a name in a store. It has one length and no collation.
func ID(name string) [sha256.Size]byte { return sha256.Sum256([]byte(name)) }

// Counter returns the number of the lock's counter for the name. Tokens of
// different counters are not in order, so each counter has its own floor: a
// single floor would let a busy name shut out the valid holders of a quiet one.
func Counter(name string) int { return node.Counter(name) }

// Validate refuses a fence that no exclusive lease gives.
func Validate(f redlock.Fence) error {
	switch {
	case f.Name == "":
		return fmt.Errorf("%w: the fence has no name; pass the result of Lease.Fence", redlock.ErrInvalid)
	case len(f.Name) > redlock.MaxNameLen:
		return fmt.Errorf("%w: the fence's name has %d bytes, and the limit is %d", redlock.ErrInvalid, len(f.Name), redlock.MaxNameLen)
	case f.Token == 0:
		return fmt.Errorf("%w: the fence of %.80q has no token, as with a shared lease; a fenced store needs an exclusive lease or a semaphore slot", redlock.ErrInvalid, f.Name)
	case f.Token < 0 || f.Token >= tokenLimit:
		return fmt.Errorf("%w: token %d is not between 1 and 2^53-1; pass the result of Lease.Fence", redlock.ErrInvalid, f.Token)
	}
	return nil
}

// ValidateRetention refuses a retention that would prune marks as they are made.
func ValidateRetention(d time.Duration) error {
	if d <= 0 {
		return fmt.Errorf("%w: the retention is %v; give WithRetention a positive duration", redlock.ErrInvalid, d)
	}
	return nil
}

// Stale is the error for a fence below the store's mark.
func Stale(f redlock.Fence, mark redlock.Token) error {
	return fmt.Errorf("%w: %.80q has token %d, and the store has seen %d; acquire the lock again and redo the work from its first read", redlock.ErrStale, f.Name, f.Token, mark)
}
