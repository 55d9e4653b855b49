package redlock

import (
	"encoding/binary"
	"time"
)

// All of a Locker's random choices come from one ChaCha8 stream, which is
// strong enough for owner ids and can be replayed from a seed.

func (l *Locker) randomOwner() (owner [16]byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	binary.LittleEndian.PutUint64(owner[:], l.random.Uint64())
	binary.LittleEndian.PutUint64(owner[8:], l.random.Uint64())
	return owner
}

func (l *Locker) randomBelow(n int) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.random.IntN(n)
}

func (l *Locker) randomText(length int) string {
	const letters = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
	text := make([]byte, length)
	for i := range text {
		text[i] = letters[l.randomBelow(len(letters))]
	}
	return string(text)
}

// jitter returns a time from half of d up to d.
func (l *Locker) jitter(d time.Duration) time.Duration {
	return d - time.Duration(l.randomBelow(int(d/2)))
}
