package main

import (
	"errors"
	"fmt"

	"github.com/redlock/redlock"
)

// Exit statuses, from sysexits.h.
const (
	exitUsage    = 64
	exitNoQuorum = 69
	exitFailure  = 70
	exitLost     = 75
	exitDenied   = 77
)

// An exit ends the program with a status, and with a message if err is set.
type exit struct {
	status int
	err    error
}

func (e *exit) Error() string { return fmt.Sprint(e.err) }

func usagef(format string, args ...any) error {
	return &exit{exitUsage, fmt.Errorf(format, args...)}
}

// conclude reports err, and returns the exit status that stands for it.
func conclude(err error) int {
	e, ok := errors.AsType[*exit](err)
	if !ok {
		e = &exit{statusOf(err), err}
	}
	if e.err != nil {
		sayf("%v", e.err)
	}
	return e.status
}

func statusOf(err error) int {
	switch {
	case err == nil:
		return 0
	case errors.Is(err, redlock.ErrInvalid):
		return exitUsage
	case errors.Is(err, redlock.ErrDenied):
		return exitDenied
	case errors.Is(err, redlock.ErrNoQuorum):
		return exitNoQuorum
	}
	return exitFailure
}
