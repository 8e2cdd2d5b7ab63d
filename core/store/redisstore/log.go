package redisstore

import (
	"cmp"
	"context"
	"crypto/rand"
	_ "embed" // for the script
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/store/driver"
)

// This file reads and writes the log of overrides, in the layout that log.lua gives.

//go:embed log.lua
var logSource string

// logACL is what the log needs beyond the commands of the counters.
const logACL = "+hset +hdel +hscan +zadd +zrem +zrange +zrangebyscore +rpush +ltrim +lrange +persist"

// A storedRecord is a record's JSON.
type storedRecord struct {
	ID     string `json:"id"`
	Topic  string `json:"topic"`
	Key    string `json:"key,omitempty"` // in hexadecimal, and encrypted as in a counter's key
	Text   string `json:"text"`
	Life   int64  `json:"life,omitempty"` // in milliseconds
	Remove bool   `json:"remove,omitempty"`
	Micros int64  `json:"micros,omitempty"` // to add to the entry's time
}

// splitVersion returns how many records had been appended at v, and the last one's id.
func splitVersion(v driver.Version) (count, id string) {
	count, id, _ = strings.Cut(string(v), " ")
	return cmp.Or(count, "0"), id
}

func (n *namer) logKey(name string) string { return n.head + "overrides}:" + name }

// LogKey implements [driver.Log].
func (n *namer) LogKey() string { return n.logKey("version") }

// readVersion needs no more than the counters' ACL.
func (d *redisDriver) readVersion(ctx context.Context) (driver.Version, error) {
	cmd := redis.NewStringSliceCmd(ctx, "mget", d.LogKey())
	if err := d.send(ctx, d.LogKey(), newCommand(cmd, 1)); err != nil {
		return "", err
	}
	return driver.Version(strings.Join(cmd.Val(), "")), nil
}

// ReadLog implements [driver.Log].
func (d *redisDriver) ReadLog(ctx context.Context, after driver.Version) (driver.Page, error) {
	latest, err := d.readVersion(ctx)
	if err != nil || latest == after || latest == "" || after == "" {
		return driver.Page{Version: latest, Gap: latest != after}, err
	}
	return d.readAfter(ctx, "since", after)
}

// ReadLast implements [driver.Log].
func (d *redisDriver) ReadLast(ctx context.Context, n int) (driver.Page, error) {
	if latest, err := d.readVersion(ctx); latest == "" {
		return driver.Page{}, err
	}
	page, _, err := d.runLog(ctx, "last", n)
	return page, err
}

// ReadInForce implements [driver.Log].
func (d *redisDriver) ReadInForce(ctx context.Context, cursor string) (driver.Page, error) {
	page, _, err := d.runLog(ctx, "page", cmp.Or(cursor, "0"))
	return page, err
}

// Append implements [driver.Log].
func (d *redisDriver) Append(ctx context.Context, after driver.Version, records []driver.Record) (driver.Page, error) {
	var args []any
	for _, r := range records {
		stored := storedRecord{ID: rand.Text()[:13], Topic: r.Topic, Text: r.Text, Remove: r.Remove, Micros: r.At.UnixMicro() % 1000}
		stored.Life = (r.Life + time.Millisecond - 1).Milliseconds()
		if r.Key != (store.Digest{}) {
			key := d.secret.Encrypt(r.Key)
			stored.Key = hex.EncodeToString(key[:])
		}
		life := stored.Life
		if r.Remove {
			life = -1
		}
		text, err := json.Marshal(stored)
		if err != nil {
			return driver.Page{}, err
		}
		args = append(args, stored.ID, stored.Key+" "+stored.Topic, life, max(r.At.UnixMilli(), 0), text)
	}
	if records[0].At.IsZero() {
		return d.readAfter(ctx, "append", after, args...)
	}
	return d.readAfter(ctx, "restore", after, args...)
}

// readAfter runs a verb whose reply is the end of the log. That starts with the last record
// of the given version, unless that is too far behind, or a failover has changed the past.
func (d *redisDriver) readAfter(ctx context.Context, verb string, after driver.Version, args ...any) (driver.Page, error) {
	count, id := splitVersion(after)
	page, firstID, err := d.runLog(ctx, append([]any{verb, count, string(after)}, args...)...)
	if page.Gap = id == "" || id != firstID; page.Gap {
		page.Records = nil
	} else {
		page.Records = page.Records[1:]
	}
	return page, err
}

func (d *redisDriver) runLog(ctx context.Context, args ...any) (page driver.Page, firstID string, _ error) {
	command := []any{"eval", logSource, 4}
	for _, name := range []string{"version", "notes", "ends", "log"} {
		command = append(command, d.logKey(name))
	}
	cmd := redis.NewStringSliceCmd(ctx, append(command, args...)...)
	if err := d.send(ctx, d.LogKey(), newCommand(cmd, firstScriptKey)); isForbidden(err) {
		return page, "", driver.Mark(fmt.Errorf("%w; overrides need %s in the user's ACL", err, logACL), driver.ErrForbidden)
	} else if err != nil {
		return page, "", err
	}
	texts := cmd.Val()
	if len(texts) < 3 {
		return page, "", errReply
	}
	now, err := strconv.ParseInt(texts[0], 10, 64)
	page = driver.Page{Now: time.UnixMicro(now), Version: driver.Version(texts[1])}
	if texts[2] != "0" {
		page.Cursor = texts[2]
	}
	for i, entry := range texts[3:] {
		// What cannot be read is passed over, so that it does not hide the rest.
		if record, id, err := d.parseEntry(entry); err == nil {
			if page.Records = append(page.Records, record); i == 0 {
				firstID = id
			}
		}
	}
	return page, firstID, err
}

func (n *namer) parseEntry(entry string) (_ driver.Record, id string, _ error) {
	var stored storedRecord
	at, text, _ := strings.Cut(entry, " ")
	millis, atErr := strconv.ParseInt(at, 10, 64)
	jsonErr := json.Unmarshal([]byte(text), &stored)
	key, keyErr := hex.DecodeString(stored.Key)
	record := driver.Record{
		Topic: stored.Topic, Text: stored.Text, Remove: stored.Remove,
		Life: time.Duration(stored.Life) * time.Millisecond, At: time.UnixMicro(millis*1000 + stored.Micros),
	}
	if copy(record.Key[:], key) > 0 {
		record.Key = n.secret.Decrypt(record.Key)
	}
	return record, stored.ID, errors.Join(atErr, jsonErr, keyErr)
}
