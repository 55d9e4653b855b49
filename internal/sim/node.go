package sim

import (
	"fmt"
	"strconv"
	"time"

	"github.com/redlock/redlock/internal/fakeinfo"
)

// A Node is a machine that runs one Redis process after another.
type Node struct {
	Name  string
	Clock Clock
	// MayEvict gives its next process an eviction policy.
	MayEvict bool
	// Rewrite, if set, changes each script as it is loaded.
	Rewrite func(string) string

	world  *World
	server *server // nil while it is down
	starts int
}

// AddNode adds a node with a true clock. It is down until Start.
func (w *World) AddNode() *Node {
	n := &Node{Name: fmt.Sprintf("node%d", len(w.Nodes)+1), Clock: Clock{Rate: 1, world: w}, world: w}
	w.Nodes = append(w.Nodes, n)
	return n
}

// Up reports whether a process is running.
func (n *Node) Up() bool { return n.server != nil }

// Start starts a new process with the data of a snapshot, which may be nil.
// A process that is still running crashes first.
func (n *Node) Start(data Snapshot) {
	n.Crash()
	n.starts++
	started := n.world.Now()
	n.server = newServer(n, fakeinfo.New(fmt.Sprintf("%s-%d", n.Name, n.starts), func() time.Duration { return n.world.Now() - started }))
	if n.MayEvict {
		n.server.info.Update(func(s *fakeinfo.State) { s.MaxMemory, s.MaxMemoryPolicy = 1<<20, "allkeys-lru" })
	}
	for _, key := range data {
		key.restore(n.server, n.Clock.Now())
	}
}

// StartBehindProxy is like Start, but the clients' connections stay open and
// lead to the new process.
func (n *Node) StartBehindProxy(data Snapshot) {
	var sessions []*session
	if n.Up() {
		sessions, n.server.sessions = n.server.sessions, nil
	}
	n.Start(data)
	n.server.sessions = sessions
	for _, s := range sessions {
		s.conn.server = n.server
	}
}

// Crash ends the process, if there is one, and resets its connections.
func (n *Node) Crash() {
	if n.server == nil {
		return
	}
	for _, s := range n.server.sessions {
		s.conn.reset(s.conn.link.Delay)
	}
	n.server.redis.Close()
	n.server = nil
}

// Flush runs FLUSHALL.
func (n *Node) Flush() {
	if n.Up() {
		n.server.call("FLUSHALL")
	}
}

// Keys returns the keys that have not expired.
func (n *Node) Keys() []string {
	if !n.Up() {
		return nil
	}
	n.server.redis.SetTime(n.Clock.Now())
	return n.server.redis.Keys()
}

// Evict removes a key as a full server would.
func (n *Node) Evict(key string) {
	n.server.redis.Del(key)
	n.server.info.Update(func(s *fakeinfo.State) { s.EvictedKeys++ })
}

// Raise adds to each number in a hash.
func (n *Node) Raise(key string, by int) {
	if n.Up() {
		fields, _ := n.server.redis.HKeys(key) // none if it is missing
		for _, field := range fields {
			n.server.call("HINCRBY", key, field, strconv.Itoa(by))
		}
	}
}

// A Snapshot is a node's data at one moment.
type Snapshot []savedKey

type savedKey struct {
	name    string
	command []string  // that makes it again
	expires time.Time // zero if never
}

// Snapshot saves the data.
func (n *Node) Snapshot() (data Snapshot) {
	for _, name := range n.Keys() {
		key, s := savedKey{name: name}, n.server
		switch s.redis.Type(name) {
		case "string":
			key.command = []string{"SET", name, s.call("GET", name).(string)}
		case "hash":
			key.command = []string{"HSET", name}
			for _, text := range s.call("HGETALL", name).([]any) {
				key.command = append(key.command, text.(string))
			}
		case "zset":
			key.command = []string{"ZADD", name}
			pairs := s.call("ZRANGE", name, "0", "-1", "WITHSCORES").([]any)
			for i := 0; i < len(pairs); i += 2 {
				key.command = append(key.command, pairs[i+1].(string), pairs[i].(string))
			}
		}
		if ttl := s.redis.TTL(name); ttl > 0 {
			key.expires = n.Clock.Now().Add(ttl)
		}
		data = append(data, key)
	}
	return data
}

func (k savedKey) restore(s *server, now time.Time) {
	if k.expires.IsZero() || k.expires.After(now) {
		s.call(k.command...)
	}
	if k.expires.After(now) {
		s.redis.SetTTL(k.name, k.expires.Sub(now))
	}
}
