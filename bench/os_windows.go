package main

import (
	"fmt"
	"os"
	"syscall"
	"time"
)

// processCPU returns the user and system time of this process so far.
func processCPU() time.Duration {
	var created, exited, kernel, user syscall.Filetime
	self, _ := syscall.GetCurrentProcess() // Neither call fails for the process itself.
	_ = syscall.GetProcessTimes(self, &created, &exited, &kernel, &user)
	ticks := func(t syscall.Filetime) int64 { return int64(t.HighDateTime)<<32 | int64(t.LowDateTime) }
	return time.Duration(ticks(kernel)+ticks(user)) * 100
}

func suspend(*os.Process) error { return fmt.Errorf("%w: Windows has no SIGSTOP", errSkip) }

func resume(*os.Process) error { return nil }
