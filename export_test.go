package redlock

// WithSimulation seeds a Locker's random choices, and has it call step wherever
// two of its goroutines could race.
func WithSimulation(seed [32]byte, label string, step func(lane int)) Option {
	return func(c *config) { c.seed, c.label, c.step = seed, label, step }
}
