package redisfence

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/redlock/redlock"
)

const slots = 16384

// clusterClient is a [redis.ClusterClient], or a type that embeds one.
type clusterClient interface {
	ForEachMaster(context.Context, func(context.Context, *redis.Client) error) error
}

func validateKey(key string) error {
	if key == "" || strings.ContainsAny(key, "{}") {
		return fmt.Errorf("%w: the key for the marks is %.80q; give WithKey a name without braces", redlock.ErrInvalid, key)
	}
	return nil
}

// firstKey returns the key that decides where a command runs.
func firstKey(command []any) (string, error) {
	if len(command) < 2 {
		return "", fmt.Errorf(`%w: a fenced command needs a key; pass each word apart, as in "GET", "stock"`, redlock.ErrInvalid)
	}
	name, at := strings.ToLower(text(command[0])), 1
	switch name {
	case "bitop", "lmpop", "memory", "msetex", "object", "sintercard", "xgroup", "xinfo", "zdiff", "zinter", "zintercard", "zmpop", "zunion":
		at = 2
	case "blmpop", "bzmpop":
		at = 3
	case "xreadgroup":
		at = min(4, len(command)) // The group or the consumer may be called "streams".
		fallthrough
	case "xread":
		at += 1 + slices.IndexFunc(command[at:], func(word any) bool { return strings.EqualFold(text(word), "streams") })
	}
	if at >= len(command) {
		return "", fmt.Errorf("%w: the command %.80q has no key", redlock.ErrInvalid, name)
	}
	return text(command[at]), nil
}

func text(word any) string {
	switch w := word.(type) {
	case string:
		return w
	case []byte:
		return string(w)
	}
	return fmt.Sprint(word)
}

// commonTag returns the hash tag of the marks that guard the keys.
func commonTag(keys []any) (string, error) {
	first := slot(text(keys[0]))
	for _, key := range keys[1:] {
		if slot(text(key)) != first {
			return "", fmt.Errorf("%w: the keys %.80q and %.80q are in different Cluster slots; give them one hash tag, as in {shop}:stock", redlock.ErrInvalid, keys[0], key)
		}
	}
	return strconv.Itoa(int(tags()[first])), nil
}

// tags has, for each slot, the least positive number whose digits hash to it.
var tags = sync.OnceValue(func() *[slots]int32 {
	var tags [slots]int32
	for n, left := 1, slots; left > 0; n++ {
		if s := slot(strconv.Itoa(n)); tags[s] == 0 {
			tags[s] = int32(n)
			left--
		}
	}
	return &tags
})

// slot is the Cluster specification's HASH_SLOT, which go-redis does not export.
func slot(key string) uint16 {
	_, rest, _ := strings.Cut(key, "{")
	if tag, _, closed := strings.Cut(rest, "}"); closed && tag != "" {
		key = tag
	}
	var crc uint16 // CRC-16/XMODEM
	for i := range len(key) {
		crc ^= uint16(key[i]) << 8
		for range 8 {
			crc = crc<<1 ^ crc>>15*0x1021
		}
	}
	return crc % slots
}
