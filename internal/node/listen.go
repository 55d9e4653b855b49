package node

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	pingAfter        = 5 * time.Second
	resubscribeAfter = time.Second
	askAgainAfter    = 30 * time.Second // for a user without channels
)

// Listen subscribes to the client's wake-ups until Stop. It calls wake with
// an empty listener whenever messages may have been missed.
func (n *Node) Listen(wake func(listener, gone string)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.stopped {
		return
	}
	n.cfg.Go(func() error {
		for n.ctx.Err() == nil {
			pause := resubscribeAfter
			if redis.HasErrorPrefix(n.subscribe(wake), "NOPERM") {
				pause = askAgainAfter
			}
			ctx, cancel := context.WithCancel(n.ctx)
			timer := n.cfg.Clock.AfterFunc(pause, cancel)
			<-ctx.Done()
			timer.Stop()
		}
		return nil
	})
}

// Listening reports whether wake-ups are expected to arrive.
func (n *Node) Listening() bool { return n.listening.Load() }

// subscribe reads one subscription until it breaks. It does without
// PubSub.Channel, which hides ACL errors and misses a silent connection.
func (n *Node) subscribe(wake func(listener, gone string)) error {
	n.step(subscribing)
	sub := n.client.Subscribe(n.ctx)
	defer sub.Close()
	defer n.listening.Store(false)
	if err := sub.Subscribe(n.ctx, Reserved+"wake:"+n.cfg.Client); err != nil {
		return err
	}
	// Only closing interrupts a read.
	defer context.AfterFunc(n.ctx, func() { _ = sub.Close() })()

	for pinged := false; ; {
		message, err := sub.ReceiveTimeout(n.ctx, pingAfter)
		if pinged = !pinged && errors.Is(err, os.ErrDeadlineExceeded); pinged {
			err = sub.Ping(n.ctx)
		}
		if err != nil {
			return err
		}
		switch m := message.(type) {
		case *redis.Subscription:
			n.listening.Store(true)
			wake("", "")
		case *redis.Message:
			if len(m.Payload) == ListenerLen || len(m.Payload) > ListenerLen && IsOwner(m.Payload[ListenerLen:]) {
				wake(m.Payload[:ListenerLen], m.Payload[ListenerLen:])
			}
		}
	}
}
