package node

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// checkEvery bounds how long a marker is trusted without reading INFO. A
// restart is seen at once regardless, and a node that has replicas or may
// evict is checked in every batch; this catches a node that turns into one.
const checkEvery = 100 * time.Millisecond

// A Mode is how a client treats a node's marker.
type Mode string

// The modes.
const (
	Look  Mode = "look"  // read it, but make none: the client's MaxTTL may be wrong
	Mark  Mode = "mark"  // replace it when the node may have lost data
	Plain Mode = "plain" // ignore it
)

// A Marker is a node's record of its own admission. Its times are
// microseconds on the node's clock.
type Marker struct {
	ID          string
	Since, Ends int64
	MaxTTL      time.Duration
	Reason      string
}

// A State is what a full check of a node found.
type State struct {
	Marker
	Server   string // the same for two addresses of one server; empty if unknown
	Embedded bool   // plain miniredis
	Now      int64  // microseconds on the node's clock

	text    string
	exposed bool // it has replicas or may evict
}

// JustFounded reports that a founder may still be at work on the other nodes.
func (s State) JustFounded() bool {
	return s.Reason == "founded" && s.Now-s.Ends < time.Second.Microseconds()
}

func parseMarker(text string) Marker {
	f := strings.Fields(text)
	if len(f) != 10 {
		return Marker{}
	}
	number := func(i int) int64 {
		n, _ := strconv.ParseInt(f[i], 10, 64) // the script has matched digits
		return n
	}
	return Marker{ID: f[2], Since: number(3), Ends: number(4), MaxTTL: time.Duration(number(5)) * time.Millisecond, Reason: f[6]}
}

// decodeState reads the result of a check, and says why the node does not vote.
func decodeState(f []any, maxTTL time.Duration) (State, error) {
	s := State{text: at[string](f, 2), Now: at[int64](f, 3), Server: at[string](f, 4), exposed: at[int64](f, 5) == 1}
	s.Marker = parseMarker(s.text)
	if s.Server == "-" {
		s.Server, s.Embedded = s.ID, s.ID != ""
	}
	switch at[string](f, 0) {
	case "voting":
		return s, nil
	case "quarantined":
		return s, &Quarantine{s.Reason, time.Duration(s.Ends-s.Now) * time.Microsecond}
	case "unmarked":
		return s, ErrUnmarked
	case "replica":
		return s, errReplica
	case "noinfo":
		return s, fmt.Errorf("%w: scripts need INFO to see a restart (%s); allow +info, or give up restart safety with WithPlainRedlock",
			ErrDenied, at[string](f, 1))
	case "format":
		return s, fmt.Errorf("%w: its key %smarker is not in format 1; upgrade this program", ErrUnfit, Reserved)
	case "maxttl":
		return s, fmt.Errorf("%w: its MaxTTL is %v and this client's is %v; use WithMaxTTL (--max-ttl) with the node's value, "+
			"or change the nodes with WithMaxTTLChange (redlock init --change-max-ttl)", ErrDisagrees, s.MaxTTL, maxTTL)
	}
	return s, errGarbled
}

// admission is what a client remembers of a node between batches.
type admission struct {
	mode      Mode
	last      State     // the latest marker seen
	settings  string    // what the script needs for a check
	trusted   string    // the marker that needs no check
	checkedAt time.Time // when the batch that checked it was sent
}

func (a *admission) update(cfg *Config, s State, standing error, sent time.Time) {
	a.trusted = ""
	if standing == nil && !s.exposed {
		a.trusted, a.checkedAt = s.text, sent
	}
	if _, quarantined := standing.(*Quarantine); standing == nil || quarantined { //nolint:errorlint // never wrapped
		a.last = s
	}
	a.settings = fmt.Sprintf("%s %d %d %s%d -%s %d",
		a.mode, millis(cfg.MaxTTL), millis(cfg.Quarantine), cfg.Client, sent.UnixNano(), a.last.ID, a.last.Now)
}

// Info is the text of the INFO sections that a probe read.
type Info string

// Get returns a field's value, or "" if it is missing.
func (i Info) Get(field string) string {
	_, rest, _ := strings.Cut(string(i), "\n"+field+":")
	value, _, _ := strings.Cut(rest, "\r")
	return value
}

// LosslessFor reports evidence that the server has run for at least d and has
// lost nothing since it started. A missing field is no evidence.
func (i Info) LosslessFor(d time.Duration) bool {
	seconds, err := strconv.ParseInt(i.Get("uptime_in_seconds"), 10, 64)
	replid := i.Get("master_replid2")
	return err == nil && float64(seconds)-1 >= d.Seconds() && // uptime can overstate by a second
		i.Get("evicted_keys") == "0" && replid != "" && strings.Trim(replid, "0") == "" &&
		i.Get("cmdstat_info") != "" && i.Get("cmdstat_flushall")+i.Get("cmdstat_flushdb")+i.Get("cmdstat_swapdb") == ""
}
