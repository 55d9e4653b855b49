package node

import (
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// The layout of a holder's value; see docs/format.md.
const (
	ownerTag = "rl1:"
	groupTag = "rl1*"
	ownerLen = len(ownerTag) + 22
	tokenLen = 16
)

// A Holder is one node's record of a lease.
type Holder struct {
	Owner   string // for a foreign value, a hash of it
	Foreign bool
	Since   time.Time
	Label   string
	Token   int64
	Slot    int
	Left    time.Duration // negative if the key never expires
	Revoked bool
}

// NewValue returns a holder's value with a token of zero.
func NewValue(owner [16]byte, since time.Time, label string) string {
	v := append(make([]byte, 0, 128), ownerTag...)
	v = base64.RawURLEncoding.AppendEncode(v, owner[:])
	v = strconv.AppendInt(append(v, ' '), since.UnixMilli(), 10)
	v = append(append(v, ' '), label...)
	return string(append(v, " 0000000000000000"...))
}

// Head returns the part of a value before its token.
func Head(value string) string { return value[:len(value)-tokenLen] }

// WithToken returns the value with its token of zero replaced.
func WithToken(value string, token int64) string {
	digits := strconv.AppendInt(make([]byte, 0, 20), token, 10)
	return value[:len(value)-len(digits)] + string(digits)
}

// IsOwner reports whether a refusal's rival is a holder that will signal its release.
func IsOwner(rival string) bool { return len(rival) == ownerLen && strings.HasPrefix(rival, ownerTag) }

func parseHolder(value string) Holder {
	foreign := Holder{Owner: value, Foreign: true}
	if len(value) < ownerLen+tokenLen+2 || !IsOwner(value[:ownerLen]) {
		return foreign
	}
	sinceText, label, _ := strings.Cut(value[ownerLen+1:len(value)-tokenLen-1], " ")
	since, sinceErr := strconv.ParseInt(sinceText, 10, 64)
	token, tokenErr := strconv.ParseUint(value[len(value)-tokenLen:], 10, 53)
	if sinceErr != nil || tokenErr != nil {
		return foreign
	}
	return Holder{Owner: value[:ownerLen], Since: time.UnixMilli(since), Label: label, Token: int64(token)}
}

// A Role is what a ticket waits for.
type Role byte

// The roles, by the letter that starts their tickets.
const (
	Reader  Role = 'p'
	Writer  Role = 'q' // also a waiter for a semaphore
	Watcher Role = 'w'
)

// The lengths of the two ids in a ticket.
const (
	ListenerLen = 8
	ClientLen   = 12
)

// OneSlot starts the listener of a semaphore's waiter. Where there is room for
// both, a later caller may pass it.
const OneSlot = "+"

// Ticket returns a place in the queue. Nodes wake it by sending listener, and
// perhaps a released owner after it, on the channel of client.
func Ticket(role Role, number int64, listener, client string) string {
	return fmt.Sprintf("%c%012d%s%s", role, number, listener, client)
}

// IsTicket reports whether a refusal's rival is a waiter ahead in the queue.
func IsTicket(rival string) bool { return len(rival) == 1+12+ListenerLen+ClientLen }
