// Package wire is what a client and a node say to each other: the operations,
// their replies, the keys that they use, and the Lua that runs them. It does no
// I/O. docs/format.md describes what is stored.
package wire

import (
	"errors"
	"fmt"
	"hash/crc32"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Reserved starts every key and channel that is not a lock's own name.
const Reserved = "redlock:"

// A Keyspace is where on a server one voter keeps its data.
type Keyspace struct {
	Ledger string // the key of the hash that holds all of it

	prefix             string
	inCluster          bool
	checking, trusting Script
}

// NewKeyspace returns the keyspace of a namespace, which may be empty. The tag
// is the hash tag of a ledger in a Cluster, and otherwise empty.
func NewKeyspace(namespace, tag string, db int) *Keyspace {
	k, publish := &Keyspace{prefix: Reserved, inCluster: tag != ""}, "PUBLISH"
	switch {
	case tag != "":
		k.prefix += strings.TrimSuffix("{"+tag+"}:"+namespace, ":") + ":"
		publish = "SPUBLISH" // PUBLISH would go to every node of the Cluster
	case namespace != "":
		k.prefix += "{" + namespace + "}:"
	}
	k.Ledger = k.prefix + "ledger"
	k.checking = newScript(publish, "checking")
	k.trusting = newScript(publish, fmt.Sprintf("trusting %s in database %d", k.Ledger, db))
	return k
}

// HasPlainKeys reports whether a grant also sets a key under the lock's name,
// which is how other libraries see it.
func (k *Keyspace) HasPlainKeys() bool { return k.prefix == Reserved }

// Channel returns the channel of a client's wake-ups.
func (k *Keyspace) Channel(client string) string { return k.prefix + "wake:" + client }

const maxNamespaceLen = 64

// CheckNamespace says why a name cannot be part of a key, a hash tag or an ACL pattern.
func CheckNamespace(name string) error {
	unfit := func(r rune) bool {
		return !unicode.IsGraphic(r) || unicode.IsSpace(r) || strings.ContainsRune(`{}*?[]\"'`, r)
	}
	switch {
	case len(name) > maxNamespaceLen:
		return fmt.Errorf("it has %d bytes, over the limit of %d", len(name), maxNamespaceLen)
	case !utf8.ValidString(name) || strings.ContainsFunc(name, unfit):
		return errors.New(`it may hold no spaces, quotation marks, invisible characters or any of { } * ? [ ] \`)
	}
	return nil
}

// Counters is how many counters a ledger draws its tokens from.
const Counters = 16384

// A Key is a lock's name and the counter that its tokens come from.
type Key struct {
	Name    string
	counter uint16
	field   [5]byte // the counter in decimal digits
}

// NewKey picks the name's counter.
func NewKey(name string) Key {
	key := Key{Name: name, counter: uint16(Counter(name))}
	for i, n := len(key.field)-1, key.counter; i >= 0; i, n = i-1, n/10 {
		key.field[i] = '0' + byte(n%10)
	}
	return key
}

// Field returns the field of the key's counter in the ledger.
func (k Key) Field() string { return string(k.field[:]) }

const slotPrefix = Reserved + "slot:"

// SlotName is the name in the fence of a semaphore's slot. Nobody can lock it
// directly, so its tokens all come from the semaphore's counter.
func SlotName(name string, slot int) string { return slotPrefix + strconv.Itoa(slot) + ":" + name }

// Counter returns the counter that the tokens of a fence's name come from.
// The choice is part of the stored format.
func Counter(name string) int {
	if slot, ok := strings.CutPrefix(name, slotPrefix); ok {
		_, name, _ = strings.Cut(slot, ":")
	}
	return int(crc32.ChecksumIEEE([]byte(name)) % Counters)
}

// Shard returns which of count quorums has a name. As in a Cluster, only the
// name's {tag} counts if it has one. The choice is part of the stored format.
func Shard(name string, count int) int {
	if _, rest, opened := strings.Cut(name, "{"); opened {
		if tag, _, closed := strings.Cut(rest, "}"); closed && tag != "" {
			name = tag
		}
	}
	return int(crc32.ChecksumIEEE([]byte(name)) >> 16 % uint32(count))
}
