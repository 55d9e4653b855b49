// Package redlock is a distributed lock on a majority of independent Redis
// nodes, with rising fencing tokens, renewal, and safety across restarts.
//
// It promises that:
//
//   - at most one exclusive [Lease] of a name is valid at a time, even if every
//     node restarts empty at once;
//   - each grant of a name has a higher [Token] than all grants before it;
//   - a holder's context ends before a rival is granted;
//   - waiters are served in about the order of their arrival, while a majority
//     of the nodes can be reached.
//
// It assumes that clock rates differ by at most 1%, that no node's clock steps
// forward, and that all clients use the same nodes and the same MaxTTL. Tokens
// rise without these assumptions while no node loses data.
//
// No lock can stop a process that is paused past its lease from writing when
// it wakes. Show the lease's [Fence] to the store, which then refuses that
// write; the packages under fence/ do so for SQL, Redis and files.
//
// Start with [Open] or [New], then [Locker.Do].
package redlock
