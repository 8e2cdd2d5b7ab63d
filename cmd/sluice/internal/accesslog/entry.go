// Package accesslog reads the requests in the logs of servers, proxies and Go
// services. Use [NewLog] for each log, and [Merge] to get their requests in order of time.
//
// A line loses its wrappers, such as Docker's or syslog's, and is then offered
// to each format. So any format is read inside any wrappers, and a log may mix
// them. To add one, see the tables formats, dialects and wrappers.
package accesslog

import (
	"iter"
	"net/netip"
	"time"
)

// An Entry is one request, less what [Config.Omit] leaves out.
type Entry struct {
	Time int64 // in Unix microseconds
	// Peer is not valid if the request came over a Unix socket.
	Peer netip.Addr
	// Forwarded is a list of addresses that the log has in place of a peer. Peer is its last.
	Forwarded      string
	Method, Target string
	User           string
	Status         int  // 0 if the log does not say
	NoMethod       bool // the log does not say, and Method is GET

	extras string // packed
}

// Extras yields the values that are not empty, each with its place in [Config.Extras].
func (e *Entry) Extras() iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		for i, rest := 0, packed(e.extras); rest != ""; i++ {
			if value := rest.text(); value != "" && !yield(i, value) {
				return
			}
		}
	}
}

// Size returns how many bytes of text the entry has.
func (e *Entry) Size() int {
	return len(e.Forwarded) + len(e.Method) + len(e.Target) + len(e.User) + len(e.extras)
}

// Config says how to read logs.
type Config struct {
	// Extras names further values to read, such as "plan" or "header:User-Agent".
	Extras []string
	// Forwarding is the extra that proxies add to. Of any other header, only the first line is read.
	Forwarding string
	// Omit says what no entry needs.
	Omit Omit
	// Fields gives the field for a name of [BasicFields] or Extras, in place of
	// the usual ones. A dot leads into an object.
	Fields map[string]string
	// Zone is that of times that state none. The default is UTC.
	Zone *time.Location
	// Now is when the logs are read. A time with no year is in the year before it.
	Now time.Time
}

// Omit names parts of a request.
type Omit struct{ Query, User bool }

// A Flaw is why a line is skipped.
type Flaw string

const (
	otherOutput  Flaw = "not a request in a known format"
	tooLong      Flaw = "longer than 1 MiB"
	cutShort     Flaw = "cut short inside the request"
	badJSON      Flaw = "not valid JSON"
	notJSONLines Flaw = "JSON, but not one object to a line; convert it with jq -c"
	notAccess    Flaw = "a message of the server, not an access record"
	noMessage    Flaw = "journalctl has left out a long message; run it with --all"
	badColumns   Flaw = "not the columns that the #Fields line names"
	noTime       Flaw = "no time; if a field has it, name that with --field time=NAME"
	noPeer       Flaw = "no address field; name it with --field ip=NAME"
	noTarget     Flaw = "no request field; name it with --field path=NAME or --field request=NAME"
	noForwarded  Flaw = "no client, as Envoy's default format has only X-Forwarded-For; set use_remote_address"
	badTime      Flaw = "the time is not like 17/May/2015:10:05:03 +0000, RFC 3339 or a Unix time"
	badPeer      Flaw = "the client is not an IP address"
	badRequest   Flaw = "no HTTP request was received"
	// Late is the flaw of a request that is older than some that have been merged.
	Late Flaw = "too far out of order"

	// nothing is not reported: the line is blank, a directive, or a part that a later line completes.
	nothing Flaw = "nothing"
)
