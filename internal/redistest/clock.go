package redistest

import (
	"context"
	"encoding"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

// Clock is a go-redis hook that makes the store's scripts take their time from
// the function, in place of TIME. Everything else still runs in Redis. The
// time should be years ahead, so that Redis's own clock expires no key.
type Clock func() time.Time

// clocked maps the digest of each script that has been loaded to that of its rewritten form.
var clocked sync.Map

// timeSize is the length of the time, in digits, that ends a script's last argument.
const timeSize = 18

// rewrite swaps the script, and appends the time to its last argument.
func (c Clock) rewrite(cmd redis.Cmder) {
	args := cmd.Args()
	if _, done := args[len(args)-1].(timed); done {
		return
	}
	switch source, _ := args[min(1, len(args)-1)].(string); {
	case cmd.Name() == "evalsha":
		sha, ok := clocked.Load(args[1])
		if !ok {
			return
		}
		args[1] = sha
	case cmd.Name() != "eval" || !strings.Contains(source, "call('TIME')"):
		return
	default:
		if _, isInput := args[len(args)-1].(encoding.BinaryMarshaler); !isInput { // such a script is sent whole each time
			args[1] = strings.Replace(source, "call('TIME')", fmt.Sprintf("{%d, %d}", c().Unix(), c().Nanosecond()/1000), 1)
			return
		}
		rewritten := strings.Replace(source, "call('TIME')", fmt.Sprintf("{ARGV[#ARGV]:sub(-%d, -7), ARGV[#ARGV]:sub(-6)}", timeSize), 1)
		clocked.Store(redis.NewScript(source).Hash(), redis.NewScript(rewritten).Hash())
		args[1] = rewritten
	}
	args[len(args)-1] = timed{args[len(args)-1].(encoding.BinaryMarshaler), c()}
}

type timed struct {
	input encoding.BinaryMarshaler
	now   time.Time
}

func (t timed) MarshalBinary() ([]byte, error) {
	input, err := t.input.MarshalBinary()
	return fmt.Appendf(nil, "%s%0*d", input, timeSize, t.now.UnixMicro()), err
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
