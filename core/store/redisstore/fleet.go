package redisstore

import (
	"context"
	_ "embed" // for the script
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/core/store/driver"
)

// This file reads and writes the replicas' summaries, in the layout that fleet.lua gives.

//go:embed fleet.lua
var fleetSource string

// fleetACL is what the summaries need beyond the commands of the counters.
const fleetACL = "+zadd +zrem +zrange +zrangebyscore"

// FleetKey implements [driver.Fleet].
func (n *namer) FleetKey() string { return n.head + "fleet}:replicas" }

// PutSummary implements [driver.Fleet].
func (d *redisDriver) PutSummary(ctx context.Context, replica string, data []byte, life time.Duration) error {
	_, err := d.runFleet(ctx, []string{replica}, "put", replica, life.Milliseconds(), data)
	return err
}

// ListSummaries implements [driver.Fleet].
func (d *redisDriver) ListSummaries(ctx context.Context, limit int) (map[string]time.Time, time.Time, error) {
	reply, err := d.runFleet(ctx, nil, "list", limit)
	if err != nil {
		return nil, time.Time{}, err
	}
	if len(reply)%2 != 1 {
		return nil, time.Time{}, errReply
	}
	expires := map[string]time.Time{}
	for ; len(reply) > 1; reply = reply[2:] {
		expires[reply[0]] = parseMillis(reply[1])
	}
	return expires, parseMillis(reply[0]), nil
}

// ReadSummaries implements [driver.Fleet].
func (d *redisDriver) ReadSummaries(ctx context.Context, replicas []string) (summaries []driver.Summary, _ error) {
	reply, err := d.runFleet(ctx, replicas, "read")
	if err != nil {
		return nil, err
	}
	if len(reply) != len(replicas) {
		return nil, errReply
	}
	for i, text := range reply {
		if fields := strings.SplitN(text, " ", 3); len(fields) == 3 {
			summaries = append(summaries, driver.Summary{
				Replica: replicas[i], At: parseMillis(fields[0]), Expires: parseMillis(fields[1]), Data: []byte(fields[2]),
			})
		}
	}
	return summaries, nil
}

// parseMillis reads a time, which may be written as a score is. What is not a number is long past.
func parseMillis(text string) time.Time {
	millis, _ := strconv.ParseFloat(text, 64)
	return time.UnixMilli(int64(millis))
}

// runFleet runs the script on the replicas' summaries. The list is always its first key, since a
// proxy that knows no hash tags chooses the server by that key.
func (d *redisDriver) runFleet(ctx context.Context, replicas []string, args ...any) ([]string, error) {
	command := []any{"eval", fleetSource, 1 + len(replicas), d.FleetKey()}
	for _, replica := range replicas {
		command = append(command, d.head+"fleet}:summary:"+replica)
	}
	cmd := redis.NewStringSliceCmd(ctx, append(command, args...)...)
	err := d.send(ctx, d.FleetKey(), newCommand(cmd, firstScriptKey))
	if isForbidden(err) {
		return nil, driver.Mark(fmt.Errorf("%w; replicas' summaries need %s in the user's ACL", err, fleetACL), driver.ErrForbidden)
	}
	return cmd.Val(), err
}
