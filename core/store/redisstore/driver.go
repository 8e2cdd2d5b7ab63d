package redisstore

import (
	"context"
	"slices"
	"sync"

	"github.com/sluice/sluice/core/store/driver"
)

// A redisDriver makes each call one run of the script.
type redisDriver struct {
	namer
	topology
	scripts scripts
}

// A shardedDriver is the driver of a Cluster or a Ring.
type shardedDriver struct {
	*redisDriver
	driver.Sharder
}

var _ interface {
	driver.Driver
	driver.Preparer
	driver.Reconnecter
	driver.Inquirer
	driver.Volatile
	driver.Log
	driver.Fleet
	driver.Sealer
} = (*redisDriver)(nil)

// Close closes the store's connections. Nothing is lost if one was broken, so it reports no error.
func (d *redisDriver) Close() error {
	d.close()
	return nil
}

// send sends commands whose keys are on the server of key, in one round trip.
func (d *redisDriver) send(ctx context.Context, key string, commands ...*command) error {
	path, _, err := d.pathTo(ctx, key)
	if err != nil {
		return err
	}
	return path.send(ctx, commands...)
}

// Exec implements [driver.Driver].
func (d *redisDriver) Exec(ctx context.Context, shard driver.Shard, calls []*driver.Call) {
	path, owner, err := d.pathTo(ctx, calls[0].Keys[0])
	switch {
	case err != nil:
		err = explain(err, calls[0], false)
	case owner != shard && (shard == "" || !path.redirects):
		err = driver.ScopeError{} // the keys have another shard now
	}
	if err != nil {
		for _, call := range calls {
			call.Err = err
		}
		return
	}

	all := make([]*scriptCall, 0, usualCalls)
	for _, call := range calls {
		c := spareCalls.Get().(*scriptCall)
		c.Call, all = call, append(all, c)
	}
	d.run(ctx, path, all, false)
	// The first call that may load the script carries it, which usually serves the others.
	if missed := needingScript(all); missed != nil {
		d.run(ctx, path, missed[:1], true)
		d.run(ctx, path, missed[1:], false)
		d.run(ctx, path, needingScript(missed[1:]), true)
	}
	for _, c := range all {
		if err := c.reply.Err(); err != nil {
			c.Err = explain(err, c.Call, c.input.written)
		} else {
			c.Err = applyReply(c.Call, c.reply.Val())
		}
		c.Call, c.reply = nil, nil
		spareCalls.Put(c)
	}
}

// usualCalls is how many calls a round trip can have before its lists leave the stack.
const usualCalls = 16

var spareCalls = sync.Pool{New: func() any { return new(scriptCall) }}

func (d *redisDriver) run(ctx context.Context, path *path, calls []*scriptCall, load bool) {
	if len(calls) == 0 {
		return
	}
	script, commands := d.scripts.get(path.scriptID(calls[0].Epoch)), make([]*command, 0, usualCalls)
	for _, c := range calls {
		commands = append(commands, c.command(ctx, path, script, load))
	}
	_ = path.send(ctx, commands...) // each command holds its own error
}

// needingScript returns the calls that have met a server without the script, and may load it there.
func needingScript(calls []*scriptCall) (missed []*scriptCall) {
	if !slices.ContainsFunc(calls, func(c *scriptCall) bool { return c.reply.Err() != nil }) {
		return nil
	}
	for _, c := range calls {
		if isNoScript(c.reply.Err()) && (c.Epoch == "" || c.Begin) {
			missed = append(missed, c)
		}
	}
	return missed
}
