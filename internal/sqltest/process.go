package sqltest

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"time"
)

const startTimeout = time.Minute

// serve starts cmd and waits until its log says that it is ready.
func serve(cmd *exec.Cmd, r recipe) (stop func(), err error) {
	log, err := os.Create(filepath.Join(cmd.Dir, "log"))
	if err != nil {
		return nil, fmt.Errorf("redlock: create the server's log: %w", err)
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log

	started, exited := make(chan error), make(chan struct{})
	go func() {
		defer close(exited)
		runtime.LockOSThread() // The server ends with the thread that started it.
		started <- cmd.Start()
		_ = cmd.Wait()
	}()
	if err := <-started; err != nil {
		<-exited
		return nil, fmt.Errorf("redlock: start %s: %w", cmd.Path, err)
	}
	stop = func() {
		if cmd.Process.Signal(r.stop) != nil {
			_ = cmd.Process.Kill() // Windows has no other signal.
		}
		<-exited
	}

	for deadline := time.After(startTimeout); ; {
		select {
		case <-time.After(10 * time.Millisecond):
			if text, _ := os.ReadFile(log.Name()); bytes.Contains(text, []byte(r.ready)) {
				return stop, nil
			}
			continue
		case <-deadline:
			stop()
		case <-exited:
		}
		text, _ := os.ReadFile(log.Name())
		return nil, fmt.Errorf("redlock: %s did not become ready:\n%s", cmd.Path, text)
	}
}
