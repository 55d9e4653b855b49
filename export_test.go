package redlock

// WithSeed fixes a Locker's random choices and its default label, so that a simulation can be replayed.
func WithSeed(seed [32]byte, label string) Option {
	return func(c *config) { c.seed, c.label = seed, label }
}

// InLine returns how many goroutines wait in the Locker's lines.
func (l *Locker) InLine() int { return l.quorums[0].room.Waiting() }

// GateIsFull reports whether a further attempt would have to wait its turn.
func (l *Locker) GateIsFull() bool { return l.quorums[0].gateIsFull() }
