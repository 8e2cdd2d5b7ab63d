package redisstore

import (
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/core/store"
)

// A doubtError is the error of a call that may have run. After any other, it has not.
type doubtError struct{ error }

func (e doubtError) Unwrap() error { return e.error }

func fateOf(err error) store.Fate {
	if _, ok := errors.AsType[doubtError](err); ok {
		return store.InDoubt
	}
	return store.NotRun
}

// A splitError says that a job has not run, and must be split at a finer grain.
type splitError struct{ grain grain }

func (splitError) Error() string { return "redisstore: the keys lie on several servers" }

// turnedAway lists how the errors start with which a server declines to run a command.
var turnedAway = []string{
	"NOSCRIPT", "LOADING", "READONLY", "OOM", "BUSY", "MISCONF", "MASTERDOWN", "NOREPLICAS", "NOAUTH", "NOPERM", "WRONGPASS",
	"MOVED", "ASK", "TRYAGAIN", "CLUSTERDOWN", "CROSSSLOT", "unknown command", "max number of clients",
}

var (
	// refusedInScript matches the end of the script's own errors.
	refusedInScript = regexp.MustCompile(`\[sluice: (\w+)(, partly run)?\]`)
	forbidden       = regexp.MustCompile(`(?i)NOPERM|permission|can't (run|access)|unknown (redis |valkey )?command|not allowed from script`)
)

// explain returns the error of a call, which was written to a connection or not.
func explain(err error, written bool, g grain) error {
	switch {
	case crossesSlots(err) && g < byKey:
		return splitError{g + 1}
	case redis.HasErrorPrefix(err, "TRYAGAIN") && g < byKey: // their slot is moving, and some are on each side
		return splitError{byKey}
	}
	dial, _ := errors.AsType[*net.OpError](err) // as after a redirection
	ran := written && (dial == nil || dial.Op != "dial") &&
		!slices.ContainsFunc(turnedAway, func(start string) bool { return redis.HasErrorPrefix(err, start) })
	commands := "EVAL and EVALSHA"
	if match := refusedInScript.FindStringSubmatch(err.Error()); match != nil {
		commands, ran = match[1], match[2] != ""
	}
	if isForbidden(err) {
		acl := "+" + strings.ToLower(strings.ReplaceAll(commands, " and ", " +"))
		if !written {
			commands, acl = "what the client sends as it connects", "+select +client|setname"
		}
		err = fmt.Errorf("%w; the server must allow %s, and the store's keys: add %s to the user's ACL, and do not rename commands", err, commands, acl)
	}
	if err = fmt.Errorf("redisstore: %w", err); ran {
		return doubtError{err}
	}
	return err
}

// crossesSlots also knows the words of proxies that do not use Redis's own.
func crossesSlots(err error) bool {
	return redis.HasErrorPrefix(err, "CROSSSLOT") || isFromServer(err) && strings.Contains(err.Error(), "same slot")
}

// isNodeOffline knows redis.ErrClusterTopologyUnhealthy by its words, as go-redis 9.19 lacks it.
func isNodeOffline(err error) bool {
	return strings.Contains(err.Error(), "cluster topology contains a node that is not online")
}

func isForbidden(err error) bool { return isFromServer(err) && forbidden.MatchString(err.Error()) }

func isFromServer(err error) bool {
	_, ok := errors.AsType[redis.Error](err)
	return ok
}
