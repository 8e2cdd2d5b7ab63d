package limits

import (
	"fmt"
	"slices"
)

// A Field is the name of a rule's field or a limit's modifier, as Go spells it.
type Field string

// An Error is a validation error whose arguments may be fields, so that Go and the
// policy file can each spell their names in their own way.
type Error struct {
	format string
	args   []any
}

// Errorf is like [fmt.Errorf], but remembers which of its arguments are a [Field].
func Errorf(format string, args ...any) error { return &Error{format, args} }

func (e *Error) Error() string { return fmt.Sprintf(e.format, e.args...) }

// Field returns the first field that the message names, or "".
func (e *Error) Field() Field {
	for _, arg := range e.args {
		if field, ok := arg.(Field); ok {
			return field
		}
	}
	return ""
}

// Spelled returns the message with each field as spell gives it.
func (e *Error) Spelled(spell func(string) string) string {
	args := slices.Clone(e.args)
	for i, arg := range args {
		if field, ok := arg.(Field); ok {
			args[i] = spell(string(field))
		}
	}
	return fmt.Sprintf(e.format, args...)
}
