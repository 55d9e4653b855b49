package proxy

import (
	"context"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// sleep waits for a positive d, or until ctx ends. Go's timers round up to epoll's
// millisecond when the process is idle; a timerfd wakes the poller on time.
func sleep(ctx context.Context, d time.Duration) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil { // out of descriptors: be late rather than early
		time.Sleep(d)
		return
	}
	_ = unix.TimerfdSettime(fd, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(d))}, nil)
	timer := os.NewFile(uintptr(fd), "timerfd")
	defer timer.Close()
	defer context.AfterFunc(ctx, func() { _ = timer.Close() })()
	_, _ = timer.Read(make([]byte, 8))
}
