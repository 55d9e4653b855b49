// Package peers runs redsync and bsm/redislock beside this lock, on the same
// names and servers, to check what docs/migrating.md says.
package peers
