package node

import (
	"context"
	"errors"

	"github.com/redis/go-redis/v9"
)

// Names returns the names that have a holder of ours on this node, perhaps
// with repeats. It walks the whole keyspace.
func (n *Node) Names(ctx context.Context) ([]string, error) {
	var names []string
	for cursor := uint64(0); ; {
		keys, next, err := n.client.ScanType(ctx, cursor, "", 1000, "string").Result()
		if err != nil {
			return nil, explain(err)
		}
		tags, err := n.client.Pipelined(ctx, func(p redis.Pipeliner) error {
			for _, key := range keys {
				p.GetRange(ctx, key, 0, int64(len(ownerTag))-1)
			}
			return nil
		})
		// Redis refuses single keys that the user may not read, or that have changed type.
		if _, fromRedis := errors.AsType[redis.Error](err); err != nil && !fromRedis {
			return nil, err
		}
		for i, cmd := range tags {
			if tag := cmd.(*redis.StringCmd).Val(); tag == ownerTag || tag == groupTag {
				names = append(names, keys[i])
			}
		}
		if cursor = next; cursor == 0 {
			return names, nil
		}
	}
}

// Commands lists one call of each command that a client or its script runs, as
// the value of a Rights operation.
const Commands = "evalsha x 0,eval x 0,info,time,ping,scan 0," +
	"publish redlock:wake:x x,subscribe redlock:wake:x," +
	"mget redlock:x,exists redlock:x,set redlock:x x,del redlock:x,pexpire redlock:x 1,pttl redlock:x,getrange redlock:x 0 1," +
	"hget redlock:x x,hmget redlock:x x,hset redlock:x x x,hincrby redlock:x x 1,hdel redlock:x x," +
	"zadd redlock:x 0 x,zrem redlock:x x,zscore redlock:x x,zrangebyscore redlock:x 0 1," +
	"zrangebylex redlock:x - +,zrevrangebylex redlock:x + -,zlexcount redlock:x - +"
