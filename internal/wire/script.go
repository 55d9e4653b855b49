package wire

import (
	"bytes"
	"crypto/sha1" //nolint:gosec // Redis names scripts by it
	"embed"
	"encoding/hex"
	"sync"
)

//go:embed lua/*.lua
var luaFiles embed.FS

var source = sync.OnceValue(func() []byte { return expand(nil, "batch.lua") })

// expand appends a Lua file to script, with each of its includes in place.
func expand(script []byte, name string) []byte {
	text, err := luaFiles.ReadFile("lua/" + name)
	if err != nil {
		panic(err) // the files are embedded
	}
	for line := range bytes.Lines(text) {
		code := bytes.TrimLeft(line, " ")
		if included, ok := bytes.CutPrefix(code, []byte("--#include ")); ok {
			script = expand(script, string(bytes.TrimSpace(included)))
		} else if !bytes.HasPrefix(code, []byte("--")) { // nodes have no use for comments
			script = append(script, line...)
		}
	}
	return script
}

// A Script is the Lua under one of its hashes.
type Script struct {
	heading string
	hash    any // a string, ready to be an argument
}

func newScript(publish, purpose string) Script {
	s := Script{heading: "local PUBLISH = '" + publish + "' -- " + purpose + "\n"}
	sum := sha1.New() //nolint:gosec // see the import
	sum.Write([]byte(s.heading))
	sum.Write(source())
	s.hash = hex.EncodeToString(sum.Sum(nil))
	return s
}

func (s Script) text() string { return s.heading + string(source()) }

// Script returns the script for a batch. Both are the same Lua.
//
// A new server process has no scripts, which is how a client that skips the
// check learns of a restart. So the trusting hash is loaded only by clients of
// this keyspace that then check the node and may replace its marker.
func (k *Keyspace) Script(trusting bool) Script {
	if trusting {
		return k.trusting
	}
	return k.checking
}
