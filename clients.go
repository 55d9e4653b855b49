package redlock

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"reflect"
	"strconv"
	"strings"
	"unicode"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/redlock/redlock/internal/node"
)

func fromClients(clients []redis.UniversalClient, opts []Option) (*Locker, error) {
	cfg, err := newConfig(opts)
	if err != nil {
		return nil, err
	}
	if cfg.tls != nil {
		return nil, invalidf("WithTLS is for Open; with New, set TLSConfig in each client's options")
	}
	addrs, err := checkClients(clients, cfg.plain)
	if err != nil {
		return nil, err
	}
	return newLocker(clients, addrs, cfg), nil
}

func fromURLs(urls []string, opts []Option) (*Locker, error) {
	cfg, err := newConfig(opts)
	if err != nil {
		return nil, err
	}
	if err := checkCount(len(urls)); err != nil {
		return nil, err
	}
	options, addrs := make([]*redis.Options, len(urls)), make([]string, len(urls))
	for i, text := range urls {
		if options[i], err = parseURL(text); err != nil {
			return nil, invalidf("the address of node %d %w", i+1, err)
		}
		addrs[i] = options[i].Addr
		if err := checkRepeat(addrs, i); err != nil {
			return nil, err
		}
	}

	clients := make([]redis.UniversalClient, len(urls))
	for i, o := range options {
		clients[i] = redis.NewClient(tuned(o, &cfg))
	}
	l := newLocker(clients, addrs, cfg)
	for _, client := range clients {
		l.owned = append(l.owned, client)
	}
	return l, nil
}

// tuned makes a client connect in one round trip and fail without delay.
func tuned(o *redis.Options, cfg *config) *redis.Options {
	o.DialerRetries, o.DialTimeout, o.DisableIdentity = 1, node.IOTimeout, true
	o.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	if o.PoolSize == 0 {
		o.PoolSize = 32 // go-redis rests for a second after this many failed dials
	}
	if cfg.tls != nil && o.Network != "unix" {
		o.TLSConfig = cfg.tls.Clone()
		if o.TLSConfig.ServerName == "" {
			o.TLSConfig.ServerName, _, _ = net.SplitHostPort(o.Addr)
		}
	}
	return o
}

// parseURL's errors never quote the text: any part of a mistyped URL may be
// the password.
func parseURL(text string) (*redis.Options, error) {
	text = strings.TrimFunc(text, func(r rune) bool { return unicode.IsSpace(r) || unicode.Is(unicode.Cf, r) })
	scheme, rest, found := strings.Cut(text, "://")
	if !found {
		scheme, rest = "redis", text
	}
	scheme = strings.Replace(strings.ToLower(scheme), "valkey", "redis", 1)
	switch {
	case rest == "":
		return nil, errors.New("is empty; give host:port or a redis:// URL")
	case scheme != "redis" && scheme != "rediss" && scheme != "unix":
		return nil, errors.New("has an unknown scheme; use redis://, rediss://, valkey://, valkeys://, unix:// or host:port")
	case strings.Count(rest, "://") > 0:
		return nil, errors.New("holds several URLs; give each node as a string of its own")
	}

	const escape = "; percent-encode any of / ? # % and spaces in a password"
	u, err := url.Parse(scheme + "://" + rest)
	if err != nil || u.Fragment != "" || scheme != "unix" && strings.Contains(u.Path+u.RawQuery, "@") {
		return nil, errors.New("is not one URL or host:port" + escape)
	}
	if scheme == "unix" && u.Host != "" { // go-redis would drop it and use the rest as the path
		return nil, errors.New("has a host; a socket is written unix:///path" + escape)
	}
	if scheme != "unix" {
		if err := checkHost(u, found); err != nil {
			return nil, err
		}
	}
	o, err := redis.ParseURL(u.String())
	if err != nil {
		return nil, errors.New("has a bad socket path, database number or query parameter" + escape)
	}
	return o, nil
}

func checkHost(u *url.URL, hasScheme bool) error {
	port, err := strconv.Atoi(u.Port())
	switch {
	case u.Host == "":
		return errors.New("has no host; a socket is written unix:///path")
	case strings.ContainsAny(u.Host, `,;"'`):
		return errors.New("holds several hosts or a quotation mark; give each node as a string of its own")
	case u.Port() == "" && !hasScheme:
		return errors.New("has no port; give host:port or a redis:// URL")
	case u.Port() != "" && (err != nil || port < 1 || port > 65535):
		return errors.New("has a port outside 1 to 65535")
	}
	return nil
}

func checkCount(nodes int) error {
	switch {
	case nodes == 0:
		return invalidf("no nodes were given; give three or five independent Redis servers, or one to do without fault tolerance")
	case nodes > node.MaxNodes:
		return invalidf("%d nodes are over the limit of %d; five are enough for most", nodes, node.MaxNodes)
	}
	return nil
}

func checkRepeat(addrs []string, i int) error {
	for j := range i {
		if addrs[j] == addrs[i] {
			return repeated(addrs, j, i)
		}
	}
	return nil
}

func repeated(addrs []string, j, i int) error {
	return invalidf("nodes %d and %d (%s) are the same server, which would vote twice; give each server once", j+1, i+1, addrs[i])
}

// checkClients returns a name for each node that is safe to show.
func checkClients(clients []redis.UniversalClient, plain bool) ([]string, error) {
	if err := checkCount(len(clients)); err != nil {
		return nil, err
	}
	addrs := make([]string, len(clients))
	for i, client := range clients {
		v := reflect.ValueOf(client)
		if client == nil || v.Kind() == reflect.Pointer && v.IsNil() {
			return nil, invalidf("node %d is nil; give a client for each node", i+1)
		}
		addr, err := clientAddr(client, plain)
		if err != nil {
			return nil, invalidf("node %d %w", i+1, err)
		}
		if addrs[i] = addr; addr == "" {
			addrs[i] = fmt.Sprintf("node %d", i+1)
		}
		// Equal addresses prove nothing, since a client may have its own dialer.
		// But without admission they are all that shows a server given twice.
		for j := range i {
			if v.Comparable() && clients[j] == client || plain && addrs[j] == addrs[i] {
				return nil, repeated(addrs, j, i)
			}
		}
	}
	return addrs, nil
}

func clientAddr(client redis.UniversalClient, plain bool) (string, error) {
	const twoVotes = ": a failover can leave two masters, and so two votes; give one redis.NewClient for each independent server"
	switch c := client.(type) {
	case *redis.ClusterClient:
		return "", errors.New("is a Cluster client" + twoVotes)
	case *redis.Ring:
		return "", errors.New("is a Ring client, which moves keys between servers" + twoVotes)
	case *redis.MultiDBClient:
		return "", errors.New("is a MultiDB client" + twoVotes)
	case interface{ Options() *redis.Options }:
		switch o := c.Options(); {
		case o.Addr == "FailoverClient" && plain: // go-redis's name for a Sentinel client
			return "", nil
		case o.Addr == "FailoverClient":
			return "", errors.New("is a Sentinel client" + twoVotes + ", or accept that risk with WithPlainRedlock")
		case strings.Contains(o.Addr, "://") || o.Network != "unix" && strings.Contains(o.Addr, "@"):
			return "", errors.New("has a URL as its Addr; use redis.ParseURL, or Open")
		default:
			return o.Addr, nil
		}
	}
	return "", nil
}
