package redisstore

import (
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/core/store/driver"
)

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
func explain(err error, call *driver.Call, written bool) error {
	narrower := driver.ScopeKey
	if slices.ContainsFunc(call.Keys, func(key string) bool { return hashTag(key) != hashTag(call.Keys[0]) }) {
		narrower = driver.ScopeClient
	}
	switch several := len(call.Keys) > 1 || call.Receipt != ""; {
	case several && crossesSlots(err):
		return driver.ScopeError{Scope: narrower, Lasting: true}
	case several && redis.HasErrorPrefix(err, "TRYAGAIN"): // their slot is moving, and some are on each side
		return driver.ScopeError{Scope: driver.ScopeKey}
	case isNoScript(err), !written && errors.Is(err, errNewPrimary):
		return driver.Mark(driver.ErrUnknownEpoch, driver.ErrNotSent)
	}
	dial, _ := errors.AsType[*net.OpError](err) // as after a redirection
	ran := written && (dial == nil || dial.Op != "dial") &&
		!slices.ContainsFunc(turnedAway, func(start string) bool { return redis.HasErrorPrefix(err, start) })
	commands := "EVAL and EVALSHA"
	if match := refusedInScript.FindStringSubmatch(err.Error()); match != nil {
		commands, ran = match[1], match[2] != ""
	}
	err = explainForbidden(err, commands, written)
	if !ran {
		return driver.Mark(err, driver.ErrNotSent)
	}
	return err
}

// explainForbidden adds the mend to an error by which the server forbids one of the commands.
func explainForbidden(err error, commands string, written bool) error {
	if !isForbidden(err) {
		return err
	}
	acl := "+" + strings.ToLower(strings.NewReplacer(" and ", " +", ", ", " +").Replace(commands))
	if !written {
		commands, acl = "what the client sends as it connects", "+select +client|setname"
	}
	return fmt.Errorf("%w; the server must allow %s, and the store's keys: add %s to the user's ACL, and do not rename commands", err, commands, acl)
}

// isReadOnly also knows the error from within a script.
func isReadOnly(err error) bool {
	return isFromServer(err) && strings.Contains(err.Error(), "READONLY")
}

func isNoScript(err error) bool { return err != nil && redis.HasErrorPrefix(err, "NOSCRIPT") }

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
