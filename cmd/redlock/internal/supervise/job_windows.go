package supervise

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"
)

// Notify relays the console's signals to c, so that the program outlasts a
// command that gets them too.
func Notify(c chan<- os.Signal) { signal.Notify(c, os.Interrupt, syscall.SIGTERM) }

// Idle acts on a signal from [Notify] that comes while no command runs.
func Idle(os.Signal) {}

// Watchdog fails: there is none on Windows.
func Watchdog([]string) error { return errors.New("there is no watchdog on Windows") }

// A Job runs one command.
type Job struct{ object windows.Handle }

// Prepare makes a job object, whose processes end when this one does.
func Prepare() (*Job, error) {
	object, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return nil, fmt.Errorf("cannot make a job object: %w", err)
	}
	j := &Job{object}
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	if _, err := windows.SetInformationJobObject(object, windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits))); err != nil {
		j.Close()
		return nil, fmt.Errorf("cannot set up a job object: %w", err)
	}
	return j, nil
}

// Close frees the job object.
func (j *Job) Close() { _ = windows.CloseHandle(j.object) }

// Run runs the command, and returns when it and all that it started have ended.
// After an error some of those may be left, so the lease must not be released.
func (j *Job) Run(lease Lease, command Command, _ <-chan os.Signal) (Result, error) {
	path, failure := Find(command.Args[0])
	if failure != nil {
		return *failure, nil
	}
	cmd := &exec.Cmd{
		Path: path, Args: command.Args, Env: append(os.Environ(), command.Env...),
		Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr,
		// It must start no child before it is in the job.
		SysProcAttr: &syscall.SysProcAttr{CreationFlags: windows.CREATE_SUSPENDED},
	}
	if err := cmd.Start(); err != nil {
		return *notStarted(command.Args[0], err), nil
	}
	if err := j.admit(cmd.Process); err != nil {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		return Result{}, fmt.Errorf("cannot put the command in a job object: %w", err)
	}
	defer context.AfterFunc(lease.Context(), func() { _ = windows.TerminateJobObject(j.object, 1) })()
	_ = cmd.Wait() // the status is in ProcessState
	return Result{Status: cmd.ProcessState.ExitCode(), Lost: lease.ValidFor() == 0}, j.empty()
}

// admit puts a suspended process in the job, and lets it run.
func (j *Job) admit(p *os.Process) error {
	var assigned error
	err := p.WithHandle(func(h uintptr) { assigned = windows.AssignProcessToJobObject(j.object, windows.Handle(h)) })
	if err = errors.Join(err, assigned); err != nil {
		return err
	}
	threads, err := windows.CreateToolhelp32Snapshot(windows.TH32CS_SNAPTHREAD, 0)
	if err != nil {
		return err
	}
	defer windows.CloseHandle(threads) //nolint:errcheck // nothing is written
	entry := windows.ThreadEntry32{Size: uint32(unsafe.Sizeof(windows.ThreadEntry32{}))}
	for err = windows.Thread32First(threads, &entry); err == nil && int(entry.OwnerProcessID) != p.Pid; {
		err = windows.Thread32Next(threads, &entry)
	}
	if err != nil {
		return err
	}
	thread, err := windows.OpenThread(windows.THREAD_SUSPEND_RESUME, false, entry.ThreadID)
	if err != nil {
		return err
	}
	_, err = windows.ResumeThread(thread)
	return errors.Join(err, windows.CloseHandle(thread))
}

// empty ends the job's processes and waits until they are gone.
func (j *Job) empty() error {
	var accounting struct { // JOBOBJECT_BASIC_ACCOUNTING_INFORMATION
		_               [4]int64
		_, _, active, _ uint32
	}
	for {
		err := errors.Join(windows.TerminateJobObject(j.object, 1),
			windows.QueryInformationJobObject(j.object, windows.JobObjectBasicAccountingInformation,
				uintptr(unsafe.Pointer(&accounting)), uint32(unsafe.Sizeof(accounting)), nil))
		if err != nil || accounting.active == 0 {
			return err
		}
		time.Sleep(time.Millisecond)
	}
}
