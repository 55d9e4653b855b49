package redlock

import "time"

// drift is how much sooner than the holder a node may see ttl pass: 1% for
// the clocks' rates, and 2 ms for the coarseness of Redis's expiry.
func drift(ttl time.Duration) time.Duration { return ttl/100 + 2*time.Millisecond }

// validity is how long a holder may count on a key with the given ttl,
// measured from before it sent the request.
func validity(ttl time.Duration) time.Duration { return ttl - drift(ttl) }

// outlasting is how long a node must wait for d to have passed on any client.
func outlasting(d time.Duration) time.Duration { return d + drift(d) }

// renewAfter leaves time for a renewal to fail and be tried again.
func renewAfter(ttl time.Duration) time.Duration { return ttl / 3 }

// retryAfter is how long a renewal round may stay undecided before another starts.
func retryAfter(ttl time.Duration) time.Duration { return ttl / 10 }

// nextRenewal returns when to renew a lease whose latest round began at start.
// It is a little early, on a grid, so that many leases renew in one batch.
func nextRenewal(start time.Time, ttl time.Duration) time.Time {
	due := start.Add(renewAfter(ttl))
	grid := ttl / 128
	return due.Add(-time.Duration(uint64(due.UnixNano()) % uint64(grid)))
}

// remaining returns the time from now to deadline. The monotonic clock stops
// while a machine is suspended and the wall clock can be set back, so whichever
// has advanced more counts.
func remaining(deadline, now time.Time) time.Duration {
	return min(deadline.Sub(now), deadline.Round(0).Sub(now.Round(0)))
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}
