package redlock

import "errors"

var (
	// ErrStale means that a store has seen a higher token for the name.
	ErrStale = errors.New("redlock: stale token")
	// ErrInvalid means that an argument or a setting is wrong.
	ErrInvalid = errors.New("redlock: invalid input")
)
