package redisstore

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/redis/go-redis/v9"
)

// A client is what sends commands.
type client interface {
	Process(ctx context.Context, cmd redis.Cmder) error
	Pipeline() redis.Pipeliner
}

// A path is the clients that a command goes through. The last has the store's own connections.
// Each before it has the caller's hooks, and after those a [divert] that hands the command on.
// go-redis offers no other way to call a client's hooks.
type path struct {
	clients []client
	// redirects says that the last client finds any key's server by itself.
	redirects bool
	dialer    *dialer // of the last client, or nil
	// primary is the address that a cluster or Sentinel has last named for the path's server, or nil.
	primary atomic.Pointer[string]
}

func (p *path) primaryAddr() string {
	if addr := p.primary.Load(); addr != nil {
		return *addr
	}
	return ""
}

// A command is one of the store's, on its way along a path.
type command struct {
	redis.Cmder
	rest []client
	call *scriptCall // It is nil unless the command runs the script that decides.
}

// firstScriptKey is the place of the first key among the arguments of EVAL.
const firstScriptKey = 3

func newCommand(cmd redis.Cmder, firstKey int8) *command {
	cmd.SetFirstKeyPos(firstKey)
	return &command{Cmder: cmd}
}

// NoRetry keeps go-redis from sending the command again, since it may have run already.
func (*command) NoRetry() bool { return true }

// send sends the commands in one round trip. Each holds its own error, and send returns the first.
func (p *path) send(ctx context.Context, commands ...*command) error {
	cmds := make([]redis.Cmder, 0, usualCalls)
	for _, c := range commands {
		c.rest, cmds = p.clients, append(cmds, c)
	}
	err := forward(ctx, cmds...)
	// The server has become a standby, and its name may lead to the new primary by now.
	if err != nil && p.dialer != nil && !p.redirects && isReadOnly(err) {
		p.dialer.retireAll()
	}
	return err
}

// forward hands the store's commands to the next client on their path.
func forward(ctx context.Context, cmds ...redis.Cmder) error {
	next := cmds[0].(*command).rest[0]
	for _, cmd := range cmds {
		cmd.(*command).rest = cmd.(*command).rest[1:]
	}
	if len(cmds) == 1 {
		err := next.Process(ctx, cmds[0])
		cmds[0].SetErr(err)
		return err
	}
	pipe := next.Pipeline()
	for _, cmd := range cmds {
		_ = pipe.Process(ctx, cmd) // it only queues
	}
	_, err := pipe.Exec(ctx)
	if err != nil && !slices.ContainsFunc(cmds, func(cmd redis.Cmder) bool { return cmd.Err() != nil }) {
		for _, cmd := range cmds { // a hook has failed them all
			cmd.SetErr(err)
		}
	}
	return err
}

// divert is a hook that takes the store's commands away from its client, and leaves any others alone.
type divert struct{}

func isDiverted(cmd redis.Cmder) bool {
	c, ok := cmd.(*command)
	return ok && len(c.rest) > 0
}

func (divert) DialHook(next redis.DialHook) redis.DialHook { return next }

func (divert) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if isDiverted(cmd) {
			return forward(ctx, cmd)
		}
		return next(ctx, cmd)
	}
}

func (divert) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		if len(cmds) > 0 && isDiverted(cmds[0]) {
			return forward(ctx, cmds...)
		}
		return next(ctx, cmds)
	}
}

// hooksOf returns a client that calls the hooks of c, and never takes one of its connections.
func hooksOf(c *redis.Client) client {
	conn := c.Conn()
	conn.AddHook(divert{})
	return conn
}
