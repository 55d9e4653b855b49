package sim

import (
	"bytes"
	"context"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

// A Direction is one way along a link.
type Direction int

// The directions.
const (
	Requests Direction = iota
	Replies
)

// A Link is the way from one process to one node. Each connection on it keeps
// its own order, as TCP does, but connections overtake each other.
type Link struct {
	Delay time.Duration // one way; each message takes up to a quarter more

	process *Process
	node    *Node
	lane    int
	random  *rand.Rand
	blocks  [2]block
}

type block struct {
	until time.Duration
	loses bool
}

// Stall holds back what is sent in one direction during d, until its end.
func (l *Link) Stall(dir Direction, d time.Duration) {
	l.blocks[dir] = block{until: l.process.world.Now() + d}
}

// Cut loses what is sent in one direction during d. A connection that has lost
// something stays silent in that direction until the cut ends, and is then reset.
func (l *Link) Cut(dir Direction, d time.Duration) {
	l.blocks[dir] = block{until: l.process.world.Now() + d, loses: true}
}

// Clients returns a go-redis client for each of the process's links.
func (p *Process) Clients() []redis.UniversalClient {
	var clients []redis.UniversalClient
	for _, l := range p.Links {
		clients = append(clients, redis.NewClient(&redis.Options{
			Addr: l.node.Name, Dialer: l.dial, Protocol: 2, DisableIdentity: true,
			ReadBufferSize: 1024, WriteBufferSize: 1024, PipelinePoolSize: -1,
			// go-redis must never wait on a timer of its own.
			DialerRetries: 1, MinRetryBackoff: -1, MaxRetryBackoff: -1, PoolSize: 2048,
			MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
		}))
	}
	return clients
}

func (l *Link) dial(context.Context, string, string) (net.Conn, error) {
	l.process.block(2*l.Delay, l.lane)
	if l.node.server == nil {
		return nil, &net.OpError{Op: "dial", Net: "tcp", Err: syscall.ECONNREFUSED}
	}
	c := &conn{link: l, server: l.node.server, readable: make(chan struct{}, 1)}
	c.session = l.node.server.accept(c)
	return c, nil
}

type conn struct {
	net.Conn // nil; go-redis uses only the methods below

	link     *Link
	server   *server
	session  *session
	arrivals [2]time.Duration // of the latest message each way
	broken   [2]bool
	readable chan struct{}

	mu       sync.Mutex
	inbox    bytes.Buffer
	err      error
	deadline time.Duration // zero if none
	watching bool          // an event will wake the reader at the deadline
}

// carry takes one message across, or loses it.
func (c *conn) carry(dir Direction, arrive func() bool) {
	l, w := c.link, c.link.process.world
	now, luck := w.Now(), l.random.Float64()
	delay := l.Delay + time.Duration(l.random.Int64N(int64(l.Delay/4)+1))
	switch b := l.blocks[dir]; {
	case c.broken[dir]:
		return
	case now < b.until && b.loses:
		c.lose(dir, b.until-now)
		return
	case now < b.until:
		delay += b.until - now
	case luck < w.Noise/4:
		c.lose(dir, w.Spike)
		return
	case luck < w.Noise/2:
		c.lose(dir, delay)
		return
	case luck < w.Noise*3/2:
		delay += time.Duration(l.random.Int64N(int64(w.Spike)))
	}
	c.arrivals[dir] = max(c.arrivals[dir], now+delay)
	var receiver *Process
	if dir == Replies {
		receiver = l.process
	}
	w.post(c.arrivals[dir]-now, l.lane, receiver, arrive)
}

func (c *conn) lose(dir Direction, resetAfter time.Duration) {
	c.broken[dir] = true
	c.reset(resetAfter)
}

func (c *conn) reset(after time.Duration) {
	p := c.link.process
	p.world.post(after, c.link.lane, p, waking(func() { c.fail(io.EOF) }))
}

func (c *conn) fail(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err == nil {
		c.err = err
	}
	c.wake()
}

func (c *conn) wake() {
	select {
	case c.readable <- struct{}{}:
	default:
	}
}

// Write's bytes reach the node even if the connection is closed meanwhile.
func (c *conn) Write(b []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err != nil {
		return 0, c.err
	}
	c.session.unsent = append(c.session.unsent, b...)
	for _, command := range c.session.commands() {
		c.carry(Requests, func() bool {
			if c.link.node.server == c.server {
				c.server.run(c.session, command)
			}
			return false
		})
	}
	return len(b), nil
}

func (c *conn) reply(b []byte) {
	c.carry(Replies, waking(func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.inbox.Write(b)
		c.wake()
	}))
}

func (c *conn) Read(b []byte) (int, error) {
	for {
		if n, err := c.tryRead(b); n > 0 || err != nil {
			return n, err
		}
		<-c.readable
	}
}

func (c *conn) tryRead(b []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	p := c.link.process
	left := c.deadline - p.world.Now()
	switch {
	case c.inbox.Len() > 0:
		return c.inbox.Read(b)
	case c.err != nil:
		return 0, c.err
	case c.deadline != 0 && left <= 0:
		return 0, &net.OpError{Op: "read", Net: "tcp", Err: os.ErrDeadlineExceeded}
	case c.deadline != 0 && !c.watching:
		c.watching = true
		p.world.post(left, c.link.lane, p, waking(func() {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.watching = false
			c.wake()
		}))
	}
	return 0, nil
}

func (c *conn) Close() error {
	c.fail(net.ErrClosed)
	return nil
}

// SetReadDeadline gets a time of the bubble, whose clock stands still.
func (c *conn) SetReadDeadline(t time.Time) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.deadline = 0; !t.IsZero() {
		c.deadline = c.link.process.world.Now() + time.Until(t)
	}
	return nil
}

func (c *conn) SetDeadline(t time.Time) error    { return c.SetReadDeadline(t) }
func (c *conn) SetWriteDeadline(time.Time) error { return nil }
func (c *conn) LocalAddr() net.Addr              { return &net.TCPAddr{} }
func (c *conn) RemoteAddr() net.Addr             { return &net.TCPAddr{} }
