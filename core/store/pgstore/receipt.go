package pgstore

import (
	"context"
	"encoding/binary"
	"errors"
	"time"

	"github.com/sluice/sluice/core/store/driver"
)

// A receipt is a row among the counters, which commits with its call. It holds the call's time in
// eight bytes, and then each key's old value after its length in four. The call locks that row, so
// an inquiry waits for a COMMIT that is under way. An inquiry that finds no receipt leaves a fence.

const (
	receiptLife = 10 * time.Minute
	fence       = "-"
)

var (
	errFenced  = driver.Mark(errors.New("the transaction did not commit"), driver.ErrNotSent)
	errReceipt = errors.New("the receipt of a write-back is damaged")
)

// Inquire implements [driver.Inquirer].
func (d *pgDriver) Inquire(ctx context.Context, _ driver.Shard, call *driver.Call) error {
	var receipt string
	err := d.update(ctx, []string{call.Receipt}, func(rows *rowSet) {
		if receipt = rows.get(call.Receipt); receipt == "" {
			rows.set(call.Receipt, []byte(fence), rows.now+receiptLife.Microseconds())
		}
	})
	if err != nil {
		return err
	}
	if receipt == "" || receipt == fence {
		call.Err = errFenced
	} else {
		call.Err = applyReceipt(call, []byte(receipt))
	}
	return nil
}

func encodeReceipt(call *driver.Call) []byte {
	b := binary.LittleEndian.AppendUint64(nil, uint64(call.Now))
	for _, value := range call.Values {
		b = append(binary.LittleEndian.AppendUint32(b, uint32(len(value))), value...)
	}
	return b
}

func applyReceipt(call *driver.Call, receipt []byte) error {
	if len(receipt) < 8 {
		return errReceipt
	}
	now, rest := int64(binary.LittleEndian.Uint64(receipt)), receipt[8:]
	values := make([]string, len(call.Keys))
	for i := range values {
		if len(rest) < 4 {
			return errReceipt
		}
		end := 4 + uint64(binary.LittleEndian.Uint32(rest))
		if end > uint64(len(rest)) {
			return errReceipt
		}
		values[i], rest = string(rest[4:end]), rest[end:]
	}
	call.Apply(now, values)
	return nil
}
