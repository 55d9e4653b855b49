package redlocktest

import (
	"fmt"

	"github.com/redis/go-redis/v9"

	"github.com/redlock/redlock/internal/proxy"
)

// Link is one client's own way to the nodes. Cutting it affects nobody else.
type Link struct {
	nodes *Nodes
	doors []*proxy.Proxy
}

// Link returns a new link, which closes with the nodes.
// It panics if the system has no loopback port left.
func (ns *Nodes) Link() *Link {
	link := &Link{nodes: ns}
	for i, target := range ns.doors {
		door, err := proxy.Start(target.Addr())
		if err != nil {
			panic(fmt.Errorf("redlock: link to embedded node %d: %w", i, err))
		}
		ns.onClose(door.Close)
		link.doors = append(link.doors, door)
	}
	return link
}

// URLs returns each node's redis:// URL through this link.
func (l *Link) URLs() []string { return urls(l.doors) }

// Clients is [Nodes.Clients] through this link.
func (l *Link) Clients() []redis.UniversalClient { return l.nodes.clients(l.doors) }

// Cut silently loses all traffic to and from the given nodes, or all nodes if none is given.
// Nodes that were cut off before stay so.
func (l *Link) Cut(nodes ...int) {
	for _, i := range nodes {
		l.doors[i].Cut()
	}
	if len(nodes) == 0 {
		for _, door := range l.doors {
			door.Cut()
		}
	}
}

// Heal undoes every Cut. Connections that lost traffic are closed, and clients open new ones.
func (l *Link) Heal() {
	for _, door := range l.doors {
		door.Heal()
	}
}
