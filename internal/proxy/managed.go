package proxy

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"time"
)

const redialPause = 5 * time.Millisecond

// endpoint serves one client's commands, one at a time, from whichever server is there.
type endpoint struct {
	*session
	handshake [][]byte

	conn    *net.TCPConn // nil between servers
	reader  *bufio.Reader
	via     *route
	release context.CancelFunc
}

func (s *session) connectManaged() (from io.Reader, to io.Writer, endRequests func()) {
	requestsIn, requestsOut := io.Pipe()
	repliesIn, repliesOut := io.Pipe()
	s.proxy.wg.Go(func() {
		(&endpoint{session: s}).serve(bufio.NewReader(requestsIn), repliesOut)
		_ = repliesOut.Close()
	})
	s.proxy.wg.Go(func() {
		<-s.ctx.Done()
		_, _ = requestsOut.Close(), repliesIn.Close()
	})
	return repliesIn, requestsOut, func() { _ = requestsOut.Close() }
}

func (e *endpoint) serve(in *bufio.Reader, out io.Writer) {
	for {
		command, err := appendValue(nil, in)
		if err != nil {
			return
		}
		reply, err := e.do(command)
		if err != nil {
			return
		}
		_, _ = out.Write(reply)
		switch commandName(command) {
		case "HELLO", "AUTH", "SELECT":
			e.handshake = append(e.handshake, command)
		case "SUBSCRIBE", "PSUBSCRIBE", "SSUBSCRIBE", "MONITOR", "MULTI", "WATCH":
			// This state cannot move to another server, so the connection stays with this one.
			e.proxy.wg.Go(func() {
				_, _ = io.Copy(e.conn, in)
				_ = e.conn.CloseWrite()
			})
			_, _ = io.Copy(out, e.reader)
			return
		}
	}
}

// do returns the reply to command. It fails only when the session ends.
func (e *endpoint) do(command []byte) ([]byte, error) {
	for e.ctx.Err() == nil {
		if e.conn != nil && e.via.ctx.Err() == nil {
			if reply, err := e.roundTrip(command); err == nil {
				return reply, nil
			}
		}
		if err := e.reconnect(); err != nil {
			e.conn = nil
			sleep(e.ctx, redialPause)
		}
	}
	return nil, e.ctx.Err()
}

func (e *endpoint) reconnect() (err error) {
	if e.release != nil {
		e.release()
	}
	ctx, release := context.WithCancel(e.ctx)
	e.via, e.release = e.proxy.currentRoute(), release
	if e.conn, err = e.proxy.dial(ctx, e.via); err != nil {
		return err
	}
	e.reader = bufio.NewReader(e.conn)
	for _, command := range e.handshake {
		if _, err := e.roundTrip(command); err != nil {
			return err
		}
	}
	return nil
}

func (e *endpoint) roundTrip(command []byte) ([]byte, error) {
	if _, err := e.conn.Write(command); err != nil {
		return nil, err
	}
	return appendValue(nil, e.reader)
}

// commandName returns the first word of a command, whose lines are *count, $length, word, ...
func commandName(command []byte) string {
	lines := bytes.SplitN(command, []byte("\r\n"), 4)
	if len(lines) < 4 {
		return ""
	}
	return strings.ToUpper(string(lines[2]))
}

// appendValue appends the bytes of one RESP2 or RESP3 value to dst.
func appendValue(dst []byte, r *bufio.Reader) ([]byte, error) {
	line, err := r.ReadString('\n')
	if err != nil {
		return nil, err
	}
	dst = append(dst, line...)
	kind := line[0]
	if !strings.ContainsRune("$=!*~>%", rune(kind)) {
		return dst, nil
	}
	n, err := strconv.ParseInt(strings.TrimSpace(line[1:]), 10, 32)
	switch {
	case err != nil:
		return nil, fmt.Errorf("redlock: bad RESP length: %w", err)
	case n < 0:
		return dst, nil
	case kind == '$', kind == '=', kind == '!':
		buf := bytes.NewBuffer(dst)
		_, err = io.CopyN(buf, r, n+2)
		return buf.Bytes(), err
	case kind == '%':
		n *= 2
	}
	for ; n > 0 && err == nil; n-- {
		dst, err = appendValue(dst, r)
	}
	return dst, err
}
