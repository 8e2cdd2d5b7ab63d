package redisstore

import (
	"context"
	_ "embed" // for the scripts
	"encoding/binary"
	"errors"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/core/store/driver"
)

// fenceLife is how long a call that has not run is kept from running. It is
// longer than TCP keeps trying to deliver one.
const fenceLife = time.Hour

//go:embed inquire.lua
var inquireSource string

var errNotRun = driver.Mark(errors.New("the call did not reach Redis"), driver.ErrNotSent)

// Inquire implements [driver.Inquirer].
func (d *redisDriver) Inquire(ctx context.Context, _ driver.Shard, call *driver.Call) error {
	cmd := redis.NewStringCmd(ctx, "eval", inquireSource, 1, call.Receipt, fenceLife.Milliseconds())
	if err := d.send(ctx, call.Receipt, newCommand(cmd, firstScriptKey)); err != nil {
		return err
	}
	if cmd.Val() == "" {
		call.Err = errNotRun
	} else {
		call.Err = applyReply(call, splitReceipt(cmd.Val(), len(call.Keys)))
	}
	return nil
}

// splitReceipt returns the reply that a receipt holds, or nil.
func splitReceipt(receipt string, keys int) (reply []string) {
	for range keys {
		if len(receipt) < 4 {
			return nil
		}
		end := 4 + uint64(binary.LittleEndian.Uint32([]byte(receipt[:4])))
		if end > uint64(len(receipt)) {
			return nil
		}
		reply, receipt = append(reply, receipt[4:end]), receipt[end:]
	}
	return append(reply, receipt)
}
