package supervise

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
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
	if sig == syscall.SIGKILL {
		_ = syscall.Kill(-group, sig) // without waiting for the search
	}
	// The search comes before SIGTERM, to spare what is started to clean up.
	strays := descendantsOutside(group)
	_ = syscall.Kill(-group, sig)
	for _, pid := range strays {
		_ = syscall.Kill(pid, sig)
	}
}

func descendantsOutside(group int) (strays []int) {
	type process struct{ pid, group int }
	children := map[int][]process{}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		stat, _ := os.ReadFile("/proc/" + entry.Name() + "/stat")
		afterName := stat[bytes.LastIndexByte(stat, ')')+1:]
		p, state, parent := process{pid: pid}, "", 0
		if _, err := fmt.Sscan(string(afterName), &state, &parent, &p.group); err == nil {
			children[parent] = append(children[parent], p)
		}
	}
	for queue := children[os.Getpid()]; len(queue) > 0; queue = queue[1:] {
		p := queue[0]
		if p.group != group {
			strays = append(strays, p.pid)
		}
		queue = append(queue, children[p.pid]...)
		delete(children, p.pid) // a reused id must not make a cycle
	}
	return strays
}
