package redistest

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"runtime"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
)

func TestFrozenServerAnswersAfterThaw(t *testing.T) {
	s := Run(t, Redis7, 1)[0]
	must(t, s.Freeze())
	client := s.newClient(&redis.Options{Addr: s.Addr(), MaxRetries: -1, ReadTimeout: 50 * time.Millisecond})
	if err := client.Ping(t.Context()).Err(); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("got %v, want a timeout", err)
	}
	must(t, s.Thaw())
	must(t, s.Client().Ping(t.Context()).Err())
}

func TestServerOutlivesItsStartingThreadButNotItsParent(t *testing.T) {
	if os.Getenv("REDISTEST_PARENT") != "" {
		actAsParent(t)
		return
	}
	Run(t, Redis7, 1) // skips if there is no server
	parent := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	parent.Env = append(os.Environ(), "REDISTEST_PARENT=1")
	_, err := parent.StdinPipe()
	must(t, err)
	out, err := parent.StdoutPipe()
	must(t, err)
	must(t, parent.Start())
	defer func() { _, _ = parent.Process.Kill(), parent.Wait() }()

	var addr, dir string
	_, err = fmt.Fscanf(out, "%s %q\n", &addr, &dir)
	must(t, err)
	defer os.RemoveAll(dir)
	conn, err := net.Dial("tcp", addr)
	must(t, err)
	defer conn.Close()
	must(t, parent.Process.Kill())
	must(t, conn.SetReadDeadline(time.Now().Add(20*time.Second)))
	if _, err := conn.Read(make([]byte, 1)); errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatal("the server outlived its parent")
	}
}

func actAsParent(t *testing.T) {
	var s *Server
	started := make(chan error)
	go func() {
		runtime.LockOSThread() // The thread ends with this goroutine.
		var err error
		s, err = Start(Redis7)
		started <- err
	}()
	must(t, <-started)
	must(t, s.Client().Ping(t.Context()).Err())
	fmt.Printf("%s %q\n", s.Addr(), s.dir)
	_, _ = io.Copy(io.Discard, os.Stdin)
}
