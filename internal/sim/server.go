package sim

import (
	"bufio"
	"bytes"
	"crypto/sha1"
	"encoding/hex"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/alicebob/miniredis/v2"
	mini "github.com/alicebob/miniredis/v2/server"

	"github.com/redlock/redlock/internal/fakeinfo"
)

// A server is one Redis process. Its data and commands are miniredis's. It
// delivers published messages itself, since miniredis would do so on goroutines
// of its own, and keeps its Lua interpreter between scripts, which is several
// times faster than miniredis's new one for each.
type server struct {
	node     *Node
	redis    *miniredis.Miniredis
	info     *fakeinfo.Info
	scripts  map[string]string // by hash
	sessions []*session

	peer   *mini.Peer
	output bytes.Buffer
	reader *bufio.Reader
}

// A session is the server's end of a connection.
type session struct {
	conn    *conn
	unsent  []byte // the start of a command
	channel string
}

func newServer(n *Node, info *fakeinfo.Info) *server {
	s := &server{node: n, redis: miniredis.NewMiniRedis(), info: info, scripts: map[string]string{}}
	s.redis.SetTime(n.Clock.Now())
	s.redis.ClockTTL(true)
	pipe, err := s.redis.Dial() // starts it without a socket
	if err != nil {
		panic(err)
	}
	_ = pipe.Close()
	s.redis.Server().SetPreHook(info.Hook)
	s.peer, s.reader = mini.NewPeer(bufio.NewWriter(&s.output)), bufio.NewReader(&s.output)
	return s
}

func (s *server) accept(c *conn) *session {
	s.sessions = append(s.sessions, &session{conn: c})
	return s.sessions[len(s.sessions)-1]
}

// commands takes the whole commands out of what the client has written.
func (s *session) commands() (commands [][]string) {
	for {
		count, rest, ok := cutLength(s.unsent)
		command := make([]string, 0, count)
		for ok && len(command) < count {
			var size int
			if size, rest, ok = cutLength(rest); ok && len(rest) < size+2 {
				return commands
			} else if ok {
				command, rest = append(command, string(rest[:size])), rest[size+2:]
			}
		}
		if !ok {
			return commands
		}
		commands, s.unsent = append(commands, command), rest
	}
}

func cutLength(b []byte) (length int, rest []byte, ok bool) {
	line, rest, ok := bytes.Cut(b, []byte("\r\n"))
	if ok {
		length, _ = strconv.Atoi(string(line[1:]))
	}
	return length, rest, ok
}

func (s *server) run(from *session, command []string) {
	w := s.node.world
	fmt.Fprint(w.traffic, w.Now().Nanoseconds(), s.node.Name, strings.Join(command[min(2, len(command)):], " "))
	s.redis.SetTime(s.node.Clock.Now())

	var reply any
	switch command[0] {
	case "subscribe":
		from.channel = command[1]
		reply = []any{"subscribe", from.channel, 1}
	case "eval":
		hash := sha1Hex(command[1])
		if s.scripts[hash] = command[1]; s.node.Rewrite != nil {
			s.scripts[hash] = s.node.Rewrite(command[1])
		}
		reply = s.eval(s.scripts[hash], command[2:])
	case "evalsha":
		if reply = errors.New("NOSCRIPT No matching script"); s.scripts[command[1]] != "" {
			reply = s.eval(s.scripts[command[1]], command[2:])
		}
	default:
		reply = s.call(command...)
	}
	from.conn.reply(appendReply(nil, reply))
}

// call runs one command. An error is a reply like any other.
func (s *server) call(command ...string) any {
	if command[0] == "PUBLISH" {
		for _, to := range s.sessions {
			if to.channel == command[1] {
				to.conn.reply(appendReply(nil, []any{"message", command[1], command[2]}))
			}
		}
		return 0
	}
	s.redis.Server().Dispatch(s.peer, command)
	s.peer.Flush()
	reply, err := mini.ParseReply(s.reader)
	if err != nil {
		return err
	}
	return reply
}

func appendReply(b []byte, reply any) []byte {
	switch r := reply.(type) {
	case int:
		return fmt.Appendf(b, ":%d\r\n", r)
	case string:
		return fmt.Appendf(b, "$%d\r\n%s\r\n", len(r), r)
	case mini.Simple:
		return fmt.Appendf(b, "+%s\r\n", r)
	case error:
		return fmt.Appendf(b, "-%s\r\n", strings.ReplaceAll(r.Error(), "\n", " "))
	case []any:
		b = fmt.Appendf(b, "*%d\r\n", len(r))
		for _, item := range r {
			b = appendReply(b, item)
		}
		return b
	}
	return append(b, "$-1\r\n"...)
}

func sha1Hex(text string) string {
	sum := sha1.Sum([]byte(text))
	return hex.EncodeToString(sum[:])
}
