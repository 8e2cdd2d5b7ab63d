package redistest

import (
	"context"
	"encoding"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/luascripts"
)

// Clock is a go-redis hook that makes the store's script take its time from
// the function, in place of TIME. Everything else still runs in Redis. The
// time should be years ahead, so that Redis's own clock expires no key.
type Clock func() time.Time

var (
	source        = luascripts.Source()
	clockedSource = strings.Replace(source, "call('TIME')", "{struct.unpack('<dd', ARGV[1], #ARGV[1] - 15)}", 1)
	clockedScript = redis.NewScript(clockedSource)
)

// rewrite swaps the script, and appends the time to its input.
func (c Clock) rewrite(cmd redis.Cmder) {
	args := cmd.Args()
	switch {
	case cmd.Name() == "evalsha":
		args[1] = clockedScript.Hash()
	case cmd.Name() != "eval":
		return
	case args[1] == source:
		args[1] = clockedSource
	default: // the board's script, which is sent whole each time
		now := fmt.Sprintf("{%d, %d}", c().Unix(), c().Nanosecond()/1000)
		args[1] = strings.Replace(args[1].(string), "call('TIME')", now, 1)
		return
	}
	args[len(args)-1] = timedInput{args[len(args)-1].(encoding.BinaryMarshaler), c()}
}

type timedInput struct {
	input encoding.BinaryMarshaler
	now   time.Time
}

func (t timedInput) MarshalBinary() ([]byte, error) {
	input, err := t.input.MarshalBinary()
	input = slices.Clone(input)
	for _, v := range []int64{t.now.Unix(), int64(t.now.Nanosecond() / 1000)} {
		input = binary.LittleEndian.AppendUint64(input, math.Float64bits(float64(v)))
	}
	return input, err
}

// DialHook implements redis.Hook.
func (Clock) DialHook(next redis.DialHook) redis.DialHook { return next }

// ProcessHook implements redis.Hook.
func (c Clock) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		c.rewrite(cmd)
		return next(ctx, cmd)
	}
}

// ProcessPipelineHook implements redis.Hook.
func (c Clock) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		for _, cmd := range cmds {
			c.rewrite(cmd)
		}
		return next(ctx, cmds)
	}
}
