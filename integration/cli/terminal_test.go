//go:build linux

package cli_test

import (
	"io"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/creack/pty"

	"github.com/redlock/redlock"
)

const ctrlC, ctrlZ = "\x03", "\x1a"

// A console is a program on a terminal, whose screen is the process's stdout.
type console struct {
	*process
	keyboard *os.File
}

func (r *rig) onTerminal(program string, args ...string) console {
	r.Helper()
	keyboard, tty, err := pty.Open()
	r.must(err)
	defer tty.Close()
	cmd := exec.Command(program, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = tty, tty, tty
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	copied := make(chan struct{})
	r.Cleanup(func() { // after the program is killed, which hangs up on its jobs
		_ = keyboard.Close()
		<-copied
	})
	p := r.launch(cmd)
	go func() {
		_, _ = io.Copy(&p.stdout, keyboard)
		close(copied)
	}()
	return console{p, keyboard}
}

func (r *rig) shell() console { return r.onTerminal("bash", "--norc", "--noediting", "-i") }

// press types keys and waits for what should follow. The tests compute those
// texts in the shell, so that the echo of the keys cannot pass for them.
func (c console) press(keys string, shown ...string) console {
	c.rig.Helper()
	_, err := c.keyboard.WriteString(keys)
	c.rig.must(err)
	c.prints(shown...)
	return c
}

const asker = "#!/bin/sh\necho $$ >>pids\necho ready $1\nread line </dev/tty\necho got $line\n"

func TestCommandReadsTheTerminalAndGivesItBack(t *testing.T) {
	r := newRig(t, 3)
	r.write("ask", asker, 0o755)
	c := r.shell()
	c.press("redlock run x -- ./ask alone\n", "ready alone").press("one\n", "got one")
	c.press("redlock run x -- ./ask piped | cat\n", "ready piped").press("two\n", "got two")
	c.press("sh -c 'redlock run x -- ./ask script; ./ask after'\n", "ready script").press("three\n", "got three", "ready after")
	c.press("four\n", "got four").press("echo status $?\n", "status 0").hides("Stopped")
}

func TestAPagerKeepsTheTerminal(t *testing.T) {
	r := newRig(t, 3)
	r.write("ask", asker, 0o755)
	r.shell().press("redlock run x -- sh -c 'echo; exec sleep 60' | (read up; ./ask pager)\n", "ready pager").
		press("q\n", "got q").press(ctrlC)
	r.hold("x")
}

func TestCtrlCEndsTheCommandAndFreesTheLock(t *testing.T) {
	r := newRig(t, 3)
	r.write("ask", asker, 0o755)
	r.shell().press("redlock run x -- ./ask now; echo status $?\n", "ready now").press(ctrlC, "status 130")
	r.hold("x", redlock.WithoutWaiting())
}

func TestCtrlZSuspendsTheJobAndFgResumesIt(t *testing.T) {
	for name, line := range map[string]string{
		"alone":         "redlock run x -- ./work\n",
		"in a pipeline": "redlock run x -- ./work | cat\n",
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 3)
			r.write("work", "#!/bin/bash\necho $$ >>pids\nwhile [ ! -e go ]; do :; done\n"+asker, 0o755)
			c := r.shell().press(line)
			pid := r.numbers("pids", 1)[0]
			c.press(ctrlZ, "Stopped")
			r.eventually("the command stops", func() bool { return stateOf(pid) == "T" })
			r.write("go", "", 0o644)
			c.press("fg; echo status $?\n", "ready").press("on\n", "got on", "status 0")
		})
	}
}

func TestCtrlZNeverResumesWorkUnderALostLease(t *testing.T) {
	r := newRig(t, 3)
	r.write("work", "#!/bin/sh\ntrap 'echo >resumed' CONT TERM\n"+asker, 0o755)
	c := r.shell().press("redlock run --ttl 2 --grace 0.7 x -- ./work now\n", "ready now").press(ctrlZ, "Stopped")
	r.hold("x")
	r.wantDead(r.numbers("pids", 1))
	c.press("fg; echo status $?\n", "the lease was lost", "status 75")
	if r.read("resumed") != "" {
		t.Error("the command ran again")
	}
}

func TestCtrlZDoesNotHangWhereNoShellCouldResume(t *testing.T) {
	r := newRig(t, 3)
	r.write("ask", asker, 0o755)
	c := r.onTerminal(binary, "run", "x", "--", "./ask", "now") // as under ssh -t
	c.press("", "ready now").press(ctrlZ, "^Z").press("on\n").exits(0)
}

func TestALongWaitOnATerminalSaysWhoHoldsTheLock(t *testing.T) {
	r := newRig(t, 3)
	r.hold("x", redlock.WithLabel("db-7:\x1b[2J"))
	r.onTerminal(binary, "run", "x", "--", "true").press("", `waiting for x, which is held by "db-7:\x1b[2J"`).press(ctrlC).exits(130)
}
