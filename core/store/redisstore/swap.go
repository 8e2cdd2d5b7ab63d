package redisstore

import (
	"context"
	_ "embed" // for the script
	"strconv"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/core/store/driver"
)

//go:embed swap.lua
var swapSource string

// Swap implements [driver.Volatile].
func (d *redisDriver) Swap(ctx context.Context, _ driver.Shard, swaps []*driver.Swap) error {
	replies, commands := make([]*redis.StringSliceCmd, len(swaps)), make([]*command, len(swaps))
	for i, swap := range swaps {
		args := []any{"eval", swapSource, len(swap.Keys)}
		for _, key := range swap.Keys {
			args = append(args, key)
		}
		for k, write := range swap.Writes {
			args = append(args, swap.Values[k], write.Value, (write.Expires+999)/1000)
		}
		replies[i] = redis.NewStringSliceCmd(ctx, args...)
		commands[i] = newCommand(replies[i], firstScriptKey)
	}
	if err := d.send(ctx, swaps[0].Keys[0], commands...); err != nil {
		return explainForbidden(err, "EVAL, TIME, MGET, SET, DEL and PEXPIREAT", isFromServer(err))
	}
	for i, swap := range swaps {
		reply := replies[i].Val()
		if len(reply) != len(swap.Keys)+1 {
			return errReply
		}
		now, err := strconv.ParseInt(reply[len(swap.Keys)], 10, 64)
		if err != nil {
			return err
		}
		swap.Values, swap.Now = reply[:len(swap.Keys)], now
	}
	return nil
}
