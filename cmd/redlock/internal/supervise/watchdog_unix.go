//go:build unix

package supervise

import (
	"encoding/gob"
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"strconv"
	"syscall"
	"time"
)

const (
	// linger lets a child such as tee finish by itself after the command.
	linger = 200 * time.Millisecond
	// idlePoll bounds how late the end of a machine's suspension is noticed.
	idlePoll = 100 * time.Millisecond
	// endPoll is how often the last processes are looked for.
	endPoll = 10 * time.Millisecond
	never   = instant(1<<63 - 1)
)

// Watchdog is the main function of the process that [Prepare] starts.
func Watchdog(args []string) error {
	if len(args) != 1 {
		return errors.New("the watchdog is not to be started by hand")
	}
	fd, err := strconv.Atoi(args[0])
	if err != nil {
		return err
	}
	Notify(make(chan os.Signal, 1)) // a signal to all processes must not end this one first
	runtime.LockOSThread()          // the parent-death signal follows the starting thread
	if err := adoptOrphans(); err != nil {
		return err
	}
	socket := adopt(fd)
	orders, reports := receive[order](socket), gob.NewEncoder(socket)
	first := <-orders
	if first.Start == nil {
		return nil
	}

	w := &watchdog{
		grace: first.Start.Grace, deadline: first.Sent + first.ValidFor,
		termAt: never, killAt: never, terminal: openTerminal(),
	}
	children := make(chan os.Signal, 1)
	signal.Notify(children, syscall.SIGCHLD)
	result := w.start(first.Start)
	if result == nil {
		_ = reports.Encode(report{Group: w.group})
		w.watch(orders, children)
		result = &w.result
	}
	_ = reports.Encode(report{Result: result}) // nobody may be left to hear it
	return nil
}

type watchdog struct {
	terminal
	grace    time.Duration
	deadline instant // when a rival can be granted
	group    int     // the command's process id, and so its group's

	termAt, killAt instant // once the command has ended or must end
	termSent       bool
	resumeAfter    instant // zero unless the command is suspended
	exited         bool
	result         Result
}

// start returns nil if the command runs.
func (w *watchdog) start(c *Command) *Result {
	path, failure := Find(c.Args[0])
	if failure != nil {
		return failure
	}
	attr := commandAttr()
	if w.isCallersAlone() {
		attr.Foreground, attr.Ctty = true, w.tty
	}
	cmd := &exec.Cmd{
		Path: path, Args: c.Args, Env: append(os.Environ(), c.Env...),
		Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr, SysProcAttr: attr,
	}
	if now() >= w.deadline-w.grace {
		return &Result{Lost: true}
	}
	err := cmd.Start()
	// This lets a background process hand the terminal over. It comes after the
	// start, or the command would inherit it.
	signal.Ignore(syscall.SIGTTOU)
	if err != nil {
		if attr.Foreground {
			w.handTo(w.callerGroup)
		}
		return notStarted(c.Args[0], err)
	}
	w.group = cmd.Process.Pid
	return nil
}

// watch returns when all of the command's processes are gone.
func (w *watchdog) watch(orders <-chan order, children <-chan os.Signal) {
	defer func() { w.takeBack(w.group) }()
	for {
		pause := w.enforce()
		if w.reap() {
			return
		}
		if w.exited {
			pause = min(pause, endPoll)
		}
		select {
		case o, open := <-orders:
			if !open {
				orders, o.Lost = nil, true
			}
			w.obey(o)
		case <-children:
		case <-time.After(pause):
		}
	}
}

func (w *watchdog) obey(o order) {
	if o.ValidFor > 0 {
		w.deadline = o.Sent + o.ValidFor
	}
	if o.Lost {
		w.lose()
	}
	if o.Signal != 0 {
		_ = syscall.Kill(-w.group, o.Signal)
	}
	// An order this late shows that the caller runs again, or never stopped.
	if w.resumeAfter != 0 && o.Sent > w.resumeAfter && !w.result.Lost && o.ValidFor > 0 && now() < w.deadline-w.grace {
		w.resumeAfter = 0
		w.resume(w.group)
	}
}

func (w *watchdog) lose() {
	w.result.Lost = w.result.Lost || !w.exited
	w.endAfter(0)
}

func (w *watchdog) endAfter(d time.Duration) {
	w.termAt = min(w.termAt, now()+d)
	w.killAt = min(w.killAt, w.termAt+w.grace-killMargin(w.grace))
}

// enforce sends the signals that are due, and returns the time to the next.
func (w *watchdog) enforce() time.Duration {
	t, stopAt := now(), w.deadline-w.grace
	if t >= stopAt {
		w.lose()
	}
	killAt := min(w.killAt, w.deadline-killMargin(w.grace))
	switch {
	case t >= killAt:
		signalAll(w.group, syscall.SIGKILL)
		return endPoll
	case w.termSent:
		return min(idlePoll, killAt-t)
	case now() >= w.termAt:
		// No SIGCONT follows: suspended work stays so until it is killed.
		w.termSent = true
		signalAll(w.group, syscall.SIGTERM)
		return 0
	}
	return min(idlePoll, min(w.termAt, stopAt)-t)
}

// reap collects the children's news, and reports whether all are gone.
func (w *watchdog) reap() bool {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG|syscall.WUNTRACED, nil)
		switch {
		case errors.Is(err, syscall.EINTR):
		case err != nil: // no child is left
			return syscall.Kill(-w.group, 0) != nil
		case pid == 0:
			return false
		case pid != w.group:
		case status.Stopped():
			if w.stopped(w.group, status.StopSignal()) {
				w.resumeAfter = now() + suspendTime
			}
		default:
			w.exited, w.result.Status = true, status.ExitStatus()
			if status.Signaled() {
				w.result.Status = SignalStatus(status.Signal())
			}
			w.endAfter(linger)
		}
	}
}
