package policy

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
)

// statuses is a set of HTTP statuses.
type statuses []statusRange

type statusRange struct {
	text        string
	first, last int
}

var statusSyntax = regexp.MustCompile(`^([1-5])xx$|^([1-5]\d\d)(?: ?- ?([1-5]\d\d))?$`)

func parseStatuses(text string) (statusRange, error) {
	s := statusRange{text: strings.ToLower(text)}
	parts := statusSyntax.FindStringSubmatch(s.text)
	switch {
	case parts == nil:
	case parts[1] != "":
		s.first, _ = strconv.Atoi(parts[1] + "00")
		s.last = s.first + 99
	default:
		s.first, _ = strconv.Atoi(parts[2])
		s.last = s.first
		if parts[3] != "" {
			s.last, _ = strconv.Atoi(parts[3])
		}
	}
	if parts == nil || s.last < s.first {
		return s, errors.New("is not a status; write a list such as [2xx, 404, 500-504]")
	}
	return s, nil
}

// matcher returns the set as the function that Refund and ResetOn take, or nil if the set is empty.
func (set statuses) matcher() func(int) bool {
	if len(set) == 0 {
		return nil
	}
	var has [600]bool
	for _, s := range set {
		for status := s.first; status <= s.last; status++ {
			has[status] = true
		}
	}
	return func(status int) bool { return status >= 0 && status < len(has) && has[status] }
}

func (set statuses) String() string {
	texts := make([]string, len(set))
	for i, s := range set {
		texts[i] = s.text
	}
	return series(texts, "or")
}
