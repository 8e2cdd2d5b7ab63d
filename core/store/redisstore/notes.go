package redisstore

import (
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
)

// This file reads and writes the board, in the layout that board.lua gives.

//go:embed board.lua
var boardScript string

// boardACL is what the board needs beyond the commands of the counters.
const boardACL = "+hset +hdel +hscan +zadd +zrem +zrange +zrangebyscore +rpush +ltrim +lrange +persist"

// A storedNote is a note's JSON.
type storedNote struct {
	ID     string `json:"id"`
	Topic  string `json:"topic"`
	Key    string `json:"key,omitempty"` // in hexadecimal, and encrypted as in a counter's key
	Text   string `json:"text"`
	Life   int64  `json:"life,omitempty"` // in milliseconds
	Remove bool   `json:"remove,omitempty"`
}

// A version says how many notes have been posted, and names the last. It is "" for none.
type version string

func (v version) parts() (count, id string) {
	if v == "" {
		return "0", ""
	}
	count, id, _ = strings.Cut(string(v), " ")
	return count, id
}

// postArguments returns what the script needs to post n, after the count.
func (n *namer) postArguments(note *store.Note) ([]any, error) {
	stored := storedNote{ID: rand.Text()[:13], Topic: note.Topic, Text: note.Text, Remove: note.Remove}
	stored.Life = (note.Life + time.Millisecond - 1).Milliseconds()
	if key := note.Key; key != (store.Digest{}) {
		if n.secret != nil {
			key = n.encrypt(key)
		}
		stored.Key = hex.EncodeToString(key[:])
	}
	life := stored.Life
	if note.Remove {
		life = -1
	}
	text, err := json.Marshal(stored)
	return []any{stored.ID, stored.Key + " " + stored.Topic, life, text}, err
}

// A boardReply is the script's.
type boardReply struct {
	version version
	cursor  string
	notes   []store.Note // dated by this process's clock
	firstID string
}

func (n *namer) boardKey(name string) string { return n.head + "overrides}:" + name }

// readVersion needs no more than the counters' ACL.
func (s *Store) readVersion(ctx context.Context, client redis.UniversalClient) (version, error) {
	values, err := client.MGet(ctx, s.names.boardKey("version")).Result()
	if len(values) != 1 {
		return "", err
	}
	text, ok := values[0].(string)
	if !ok && values[0] != nil { // a proxy puts a shard's error in place of the value
		return "", fmt.Errorf("reading the overrides' version gave %v", values[0])
	}
	return version(text), err
}

func (s *Store) runBoard(ctx context.Context, client redis.UniversalClient, args ...any) (reply boardReply, _ error) {
	command := []any{"eval", boardScript, 4}
	for _, name := range []string{"version", "notes", "ends", "log"} {
		command = append(command, s.names.boardKey(name))
	}
	cmd := onceTexts{redis.NewStringSliceCmd(ctx, append(command, args...)...)}
	cmd.SetFirstKeyPos(3)
	if err := client.Process(ctx, cmd); isForbidden(err) {
		return reply, fmt.Errorf("%w; overrides need %s in the user's ACL", err, boardACL)
	} else if err != nil {
		return reply, err
	}
	texts := cmd.Val()
	if len(texts) < 3 {
		return reply, errReply
	}
	now, err := strconv.ParseInt(texts[0], 10, 64)
	epoch := time.Now().Add(-time.Duration(now) * time.Millisecond) // Redis's, on this process's clock
	reply.version, reply.cursor = version(texts[1]), texts[2]
	for i, entry := range texts[3:] {
		// What cannot be read is passed over, so that it does not hide the rest.
		if note, id, err := s.names.parseEntry(entry, epoch); err == nil {
			if reply.notes = append(reply.notes, note); i == 0 {
				reply.firstID = id
			}
		}
	}
	return reply, err
}

// onceTexts is [once] for a command whose reply is a list.
type onceTexts struct{ *redis.StringSliceCmd }

func (onceTexts) NoRetry() bool { return true }

func (n *namer) parseEntry(entry string, epoch time.Time) (_ store.Note, id string, _ error) {
	var stored storedNote
	at, text, _ := strings.Cut(entry, " ")
	millis, atErr := strconv.ParseInt(at, 10, 64)
	jsonErr := json.Unmarshal([]byte(text), &stored)
	key, keyErr := hex.DecodeString(stored.Key)
	note := store.Note{
		Topic: stored.Topic, Text: stored.Text, Remove: stored.Remove,
		Life: time.Duration(stored.Life) * time.Millisecond, At: epoch.Add(time.Duration(millis) * time.Millisecond),
	}
	if copy(note.Key[:], key) > 0 && n.secret != nil {
		n.secret.Decrypt(note.Key[:], note.Key[:])
	}
	return note, stored.ID, errors.Join(atErr, jsonErr, keyErr)
}
