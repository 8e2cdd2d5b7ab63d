package redisstore

import (
	"context"
	"encoding/binary"
	"errors"
	"math"
	"net/url"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/core/store/driver"
	"github.com/sluice/sluice/core/strategy"
	"github.com/sluice/sluice/luascripts"
)

// A script is Lua source with the digest by which Redis knows it. Both are kept as a command's arguments.
type script struct {
	scriptID
	source, sha any
	all         *scripts
}

// A scriptID is part of a script's text, so a server that has restarted, or a standby that has taken over,
// answers NOSCRIPT. The epoch alone would not do, as a standby of Redis 6 gets the scripts with a full copy.
type scriptID struct{ epoch, primary string }

func (p *path) scriptID(epoch string) scriptID {
	if epoch == "" {
		return scriptID{}
	}
	return scriptID{epoch, p.primaryAddr()}
}

// scripts has each script that a store has used.
type scripts struct{ byID sync.Map }

func (all *scripts) get(id scriptID) *script {
	found, ok := all.byID.Load(id)
	if !ok {
		source := luascripts.Source() + "\n-- " + url.QueryEscape(id.epoch+id.primary)
		found, _ = all.byID.LoadOrStore(id, &script{id, source, redis.NewScript(source).Hash(), all})
	}
	return found.(*script)
}

var (
	errReply      = errors.New("the script's reply is cut short")
	errNewPrimary = errors.New("the primary has changed")
)

// An input is a command's argument. go-redis marshals it only as it writes the
// command, so a call that fails before that has not run.
type input struct {
	bytes   []byte
	written bool

	path   *path
	script *script
}

// MarshalBinary fails if the connection, which may just have been opened, leads to another primary.
func (in *input) MarshalBinary() ([]byte, error) {
	if in.path.scriptID(in.script.epoch) != in.script.scriptID {
		return nil, errNewPrimary
	}
	in.written = true
	return in.bytes, nil
}

// String keeps the bytes out of a hook's log.
func (in *input) String() string { return "<operations>" }

// A scriptCall is a call as a command, in the layout that luascripts/driver.lua gives.
type scriptCall struct {
	*driver.Call
	reply  *redis.StringSliceCmd
	input  input
	script *script // This is the one that the command names now.

	limitAt  []uint32 // for each limit, its position in the input
	lastStep []int    // for each key
}

// command returns the command that makes the call. With load, it carries the script's source.
func (c *scriptCall) command(ctx context.Context, path *path, script *script, load bool) *command {
	keys := len(c.Keys) + int(flag(c.Receipt != ""))
	args := append(make([]any, 0, keys+4), "evalsha", script.sha, keys)
	if load {
		args[0], args[1] = "eval", script.source
	}
	for _, key := range c.Keys {
		args = append(args, key)
	}
	if c.Receipt != "" {
		args = append(args, c.Receipt)
	}
	c.encode()
	c.input.path, c.input.script = path, script
	c.reply = redis.NewStringSliceCmd(ctx, append(args, &c.input)...)
	cmd := newCommand(c.reply, firstScriptKey)
	cmd.call, c.script = c, script
	return cmd
}

// redirect makes the call's command name the script of the primary at addr.
func (c *scriptCall) redirect(addr string) {
	if c.script.epoch == "" || c.script.primary == addr {
		return
	}
	c.script = c.script.all.get(scriptID{c.script.epoch, addr})
	if args := c.reply.Args(); args[0] == "eval" {
		args[1] = c.script.source
	} else {
		args[1] = c.script.sha
	}
}

// The sizes of COUNTS and OP in driver.lua.
const countsSize, opSize = 4, 37

// encode sets the call's input.
func (c *scriptCall) encode() {
	opsEnd := countsSize + opSize*len(c.Steps)
	b := slices.Grow(c.input.bytes[:0], opsEnd)[:opsEnd]
	c.limitAt = c.limitAt[:0]
	for i := range c.Limits {
		c.limitAt = append(c.limitAt, uint32(len(b))+1) // Lua counts from 1
		b = appendLimit(b, &c.Limits[i])
	}
	c.lastStep = slices.Grow(c.lastStep[:0], len(c.Keys))[:len(c.Keys)]
	for i := range c.Steps {
		c.lastStep[c.Steps[i].Key] = i
	}
	ops := appendShorts(b[:0], len(c.Keys), len(c.Steps)) // fills the room before the limits
	for i := range c.Steps {
		step := &c.Steps[i]
		ops = binary.LittleEndian.AppendUint32(appendShorts(ops, step.Batch, step.Key+1), c.limitAt[step.Limit])
		ops = append(ops, byte(step.Verb), flag(step.Soft), flag(c.lastStep[step.Key] == i))
		ops = appendShorts(appendDoubles(ops, step.Cost, step.Span, step.Receipt), step.Times)
	}
	c.input = input{bytes: b}
}

// applyReply works out the call's results from the script's reply: each key's old value, and then the time.
func applyReply(c *driver.Call, reply []string) error {
	if len(reply) != len(c.Keys)+1 {
		return errReply
	}
	now, err := strconv.ParseInt(reply[len(c.Keys)], 10, 64)
	if err == nil {
		c.Apply(now, reply)
	}
	return err
}

func appendLimit(b []byte, l *strategy.Limit) []byte {
	var bounds [4]int64
	if l.Kind == strategy.Calendar {
		t := time.Now().UnixMicro() - l.Window
		for i := range bounds {
			t = l.Boundary(t)
			bounds[i] = t
		}
	}
	b = append(append(b, l.Kind.String()...), 0)
	more := l.Ban > 0 || l.Kind == strategy.Calendar || l.Kind.IsBucket() && l.Kind != strategy.TokenBucket
	if b = append(appendDoubles(b, l.N, l.Window, l.Capacity), flag(more)); !more {
		return b
	}
	b = appendDoubles(b, l.Slack, l.WarmUp, l.Ban, l.BanMax)
	return appendDoubles(append(b, flag(l.BanOnRefusal)), bounds[:]...)
}

func appendShorts(b []byte, values ...int) []byte {
	for _, v := range values {
		b = binary.LittleEndian.AppendUint16(b, uint16(v))
	}
	return b
}

func appendDoubles(b []byte, values ...int64) []byte {
	for _, v := range values {
		b = binary.LittleEndian.AppendUint64(b, math.Float64bits(float64(v)))
	}
	return b
}

func flag(set bool) byte {
	if set {
		return 1
	}
	return 0
}
