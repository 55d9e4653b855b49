//go:build unix && !linux

package supervise

import (
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

const sharedClock = unix.CLOCK_MONOTONIC

func executable() (string, error) { return os.Executable() }

func adoptOrphans() error { return nil }

func commandAttr() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

func signalAll(group int, sig syscall.Signal) { _ = syscall.Kill(-group, sig) }
