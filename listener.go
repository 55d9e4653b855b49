package redlock

import (
	"maps"
	"slices"

	"github.com/redlock/redlock/internal/node"
)

// A listener is the address of one waiter or watcher for wake-ups.
type listener struct {
	id    string
	woken chan struct{}
	gone  string // the owner whose release sent the latest wake-up; under waiting.mu
}

// listen subscribes on all nodes, the first time that anyone needs wake-ups.
func (l *Locker) listen() {
	l.waiting.subscribe.Do(func() {
		for _, n := range l.nodes {
			n.Listen(l.wake)
		}
	})
}

func (l *Locker) listening() bool { return slices.ContainsFunc(l.nodes, (*node.Node).Listening) }

func (l *Locker) addListener(req *request) *listener {
	ear := &listener{id: l.randomText(node.ListenerLen), woken: make(chan struct{}, 1)}
	if req.slots > 0 {
		ear.id = node.OneSlot + ear.id[1:]
	}
	w := &l.waiting
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.listeners == nil {
		w.listeners = map[string]*listener{}
	}
	w.listeners[ear.id] = ear
	return ear
}

// wake wakes one listener, or all if id is empty.
func (l *Locker) wake(id, gone string) {
	w := &l.waiting
	w.mu.Lock()
	if id == "" {
		ids := slices.Sorted(maps.Keys(w.listeners))
		w.mu.Unlock()
		for _, id := range ids {
			l.wake(id, "")
			l.step()
		}
		return
	}
	defer w.mu.Unlock()
	ear := w.listeners[id]
	// Every node signals the same release, and one attempt serves them all.
	if ear == nil || gone != "" && gone == ear.gone {
		return
	}
	if gone != "" {
		ear.gone = gone
	}
	poke(ear.woken)
}

// takeGone returns the owner that the next attempt may clear away. That attempt
// also answers any wake-up so far.
func (w *waiting) takeGone(ear *listener) string {
	w.mu.Lock()
	defer w.mu.Unlock()
	select {
	case <-ear.woken:
	default:
	}
	return ear.gone
}
