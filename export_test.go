package redlock

// WithSimulation seeds a Locker's random choices, and has it call step wherever
// two of its goroutines could race.
func WithSimulation(seed [32]byte, label string, step func(lane int)) Option {
	return func(c *config) { c.seed, c.label, c.step = seed, label, step }
}

// InLine returns how many goroutines wait in the Locker's lines.
func (l *Locker) InLine() (waiters int) {
	l.waiting.mu.Lock()
	defer l.waiting.mu.Unlock()
	for _, ln := range l.waiting.lines {
		waiters += ln.waiters.Len()
	}
	return waiters
}
