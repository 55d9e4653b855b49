package redlock

// A Token is the number that rises with each grant of a name. It is positive
// and below 2^53, so BIGINT, JSON and Lua all hold it exactly.
type Token int64

// A Fence is what a store is shown: a name and the token under which the
// caller holds it.
type Fence struct {
	Name  string
	Token Token
}

// MaxNameLen is the length of the longest name, in bytes.
const MaxNameLen = 4096
