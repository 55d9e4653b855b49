// Package fakeinfo makes miniredis answer INFO as a real server does, from a state that tests can change.
package fakeinfo

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/alicebob/miniredis/v2/server"
)

// State is what INFO reports. It starts as that of a standalone master that has lost nothing.
type State struct {
	RunID           string
	Version         string
	Mode            string
	Uptime          func() time.Duration
	Role            string
	ConnectedSlaves int
	MasterReplID2   string
	EvictedKeys     int64
	MaxMemory       int64
	MaxMemoryPolicy string
	// Calls counts info, flushall, flushdb and swapdb. As in Redis,
	// a command is missing until its first call has ended.
	Calls map[string]int64
}

// Info answers INFO for one server process. It starts no goroutine and reads no clock.
type Info struct {
	mu    sync.Mutex
	state State
}

// New returns the Info of a process. Install it with m.Server().SetPreHook(info.Hook),
// once m has a server: after Start or the first Dial.
func New(runID string, uptime func() time.Duration) *Info {
	return &Info{state: State{
		RunID:           runID,
		Version:         "7.0.15",
		Mode:            "standalone",
		Uptime:          uptime,
		Role:            "master",
		MasterReplID2:   strings.Repeat("0", 40),
		MaxMemoryPolicy: "noeviction",
		Calls:           map[string]int64{},
	}}
}

// Update changes the state. Neither change nor Uptime may call the server: they run under a lock.
func (i *Info) Update(change func(*State)) {
	i.mu.Lock()
	defer i.mu.Unlock()
	change(&i.state)
}

// Hook is a miniredis pre-hook, which sees calls from Lua too. It answers INFO with one of the sections
// server, replication, stats, memory or commandstats at once, even inside MULTI, and passes on all else.
func (i *Info) Hook(peer *server.Peer, command string, args ...string) bool {
	if !slices.Contains([]string{"INFO", "FLUSHALL", "FLUSHDB", "SWAPDB"}, command) {
		return false
	}
	var text string
	i.Update(func(s *State) {
		if command == "INFO" && len(args) == 1 {
			text = s.section(strings.ToLower(args[0]))
		}
		s.Calls[strings.ToLower(command)]++
	})
	if text == "" {
		return false
	}
	peer.WriteBulk(text)
	return true
}

func (s *State) section(name string) string {
	switch name {
	case "server":
		return fmt.Sprintf("# Server\r\nredis_version:%s\r\nredis_mode:%s\r\nrun_id:%s\r\nuptime_in_seconds:%d\r\n",
			s.Version, s.Mode, s.RunID, s.Uptime()/time.Second)
	case "replication":
		return fmt.Sprintf("# Replication\r\nrole:%s\r\nconnected_slaves:%d\r\nmaster_replid2:%s\r\n",
			s.Role, s.ConnectedSlaves, s.MasterReplID2)
	case "stats":
		return fmt.Sprintf("# Stats\r\nevicted_keys:%d\r\n", s.EvictedKeys)
	case "memory":
		return fmt.Sprintf("# Memory\r\nmaxmemory:%d\r\nmaxmemory_policy:%s\r\n", s.MaxMemory, s.MaxMemoryPolicy)
	case "commandstats":
		text := "# Commandstats\r\n"
		for _, command := range slices.Sorted(maps.Keys(s.Calls)) {
			text += fmt.Sprintf("cmdstat_%s:calls=%d,usec=0,usec_per_call=0.00,rejected_calls=0,failed_calls=0\r\n",
				command, s.Calls[command])
		}
		return text
	}
	return ""
}
