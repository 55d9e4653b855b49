package supervise

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// sharedClock goes on while the machine is suspended.
const sharedClock = unix.CLOCK_BOOTTIME

// executable is right even after an upgrade has replaced the file. It also gives
// the watchdog another name, so that killall redlock spares it.
func executable() (string, error) { return "/proc/self/exe", nil }

// adoptOrphans keeps processes that detach themselves among the descendants.
func adoptOrphans() error {
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("the watchdog cannot become a subreaper: %w", err)
	}
	return nil
}

func commandAttr() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}

// signalAll signals the group, and the descendants that have left it, as those
// under timeout(1) and setsid(1) do.
func signalAll(group int, sig syscall.Signal) {
	// The search comes first, to spare what SIGTERM starts for cleaning up.
	all := descendants(os.Getpid())
	_ = syscall.Kill(-group, sig)
	for _, pid := range all {
		if its, err := syscall.Getpgid(pid); err == nil && its != group {
			_ = syscall.Kill(pid, sig)
		}
	}
}

// descendants can miss a process that is just changing parents. SIGKILL is
// repeated until none is left.
func descendants(parent int) (all []int) {
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", parent))
	for _, path := range lists {
		list, _ := os.ReadFile(path) // the thread may have ended
		for field := range strings.FieldsSeq(string(list)) {
			if pid, err := strconv.Atoi(field); err == nil {
				all = append(append(all, pid), descendants(pid)...)
			}
		}
	}
	return all
}
