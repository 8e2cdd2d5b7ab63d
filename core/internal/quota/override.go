package quota

import (
	"fmt"
	"slices"

	"github.com/sluice/sluice/core/internal/limits"
)

// Override is [Table.Late] for an operator's limit, which must count what the rule's own limits count.
func (s *Table) Override(t limits.Terms, check func(limits.Terms) error) (*Quota, error) {
	q, err := s.Late(t, check)
	if err != nil || q.IsUnlimited() {
		return q, err
	}
	alike := func(own *Quota) bool {
		return own.unit == q.unit && own.Terms.Has(limits.Upload) == t.Has(limits.Upload)
	}
	if i := slices.IndexFunc(s.fixed, func(own *Quota) bool { return !own.IsUnlimited() }); i >= 0 && !s.Has(alike) {
		return nil, fmt.Errorf("%s does not count what the rule's own %s does", t, s.fixed[i].Terms)
	}
	return q, nil
}
