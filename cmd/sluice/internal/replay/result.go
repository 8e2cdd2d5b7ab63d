package replay

import (
	"time"

	"github.com/sluice/sluice/cmd/sluice/internal/accesslog"
)

// A Result is what a policy would have done. Its JSON form is the output of
// --json. Its texts come from logs, and may hold any character.
type Result struct {
	Requests int64 `json:"requests"`
	// Refused counts each request once, however many rules objected. It
	// includes Denied, and nothing that only a shadow rule objected to.
	Refused int64        `json:"refused"`
	Skipped int64        `json:"skipped"`
	Rules   []RuleResult `json:"rules"`

	Denied        int64      `json:"denied"`
	ClientsDenied int64      `json:"clients_denied"`
	MostDenied    []Offender `json:"most_denied"`

	Formats []accesslog.Format `json:"formats"`
	Delayed int64              `json:"delayed"`
	From    time.Time          `json:"from"`
	To      time.Time          `json:"to"`
	// Warnings gives reasons to doubt the figures.
	Warnings []string        `json:"warnings"`
	Skips    accesslog.Skips `json:"skipped_lines"`

	Policy   string   `json:"-"`
	Logs     []string `json:"-"`
	Timeline Timeline `json:"-"`
}

// A RuleResult is what one rule would have done.
type RuleResult struct {
	Name        string `json:"name"`
	Description string `json:"description"`
	Shadow      bool   `json:"shadow"`
	Judged      bool   `json:"judged"`
	// Notes says why the rule was not judged, or where it was judged on an assumption.
	Notes []string `json:"notes"`
	// Figures is nil unless the rule was judged.
	*Figures
}

// Figures are a rule's counts. A client is one value of the rule's key.
type Figures struct {
	Matched int64 `json:"matched"`
	// Refused counts the rule's objections, whatever other rules said.
	Refused        int64 `json:"refused"`
	Delayed        int64 `json:"delayed"`
	Clients        int64 `json:"clients"`
	ClientsRefused int64 `json:"clients_refused"`
	// Estimated says that the figures on clients come from a sample of them.
	Estimated   bool       `json:"estimated"`
	MostRefused []Offender `json:"most_refused"`

	// Suggested is for all clients but the outliers, and For99 and For999 for those
	// shares of all. They are nil if no request came under the rule's own limit.
	// Suggested is also nil if a note says why there is none.
	Suggested *Suggestion `json:"suggested"`
	For99     *Suggestion `json:"limit_for_99"`
	For999    *Suggestion `json:"limit_for_99_9"`
	// Outliers has the heaviest of OutlierCount, and JustOver the lightest of the rest.
	Outliers     []Outlier `json:"outliers"`
	JustOver     []Outlier `json:"just_over"`
	OutlierCount int64     `json:"outlier_count"`
	// Candidates are in order of their counts. Their figures are parts of
	// OwnClients and OwnMatched, which leave out plans.
	Candidates []Candidate `json:"candidates"`
	OwnClients int64       `json:"-"`
	OwnMatched int64       `json:"-"`
}

// An Offender is a client that a rule or the deny list refused.
type Offender struct {
	Client  string `json:"client"`
	Refused int64  `json:"refused"`
}

// An Outlier is a client that needs a far higher count than others.
type Outlier struct {
	Client string `json:"client"`
	Needs  int64  `json:"needs"`
	// These are its commonest, where the log has them.
	Path   string `json:"path,omitempty"`
	Status int    `json:"status,omitempty"`
	Agent  string `json:"agent,omitempty"`
}

// A Candidate is a limit, and what the rule would have refused with it.
type Candidate struct {
	Suggestion
	Current        bool  `json:"current"`
	Suggested      bool  `json:"suggested"`
	ClientsRefused int64 `json:"clients_refused"`
	Refused        int64 `json:"refused"`
}

// A Suggestion is a limit that a rule could have.
type Suggestion struct {
	Count int64  `json:"count"`
	Limit string `json:"limit"`
	// YAML has the lines to put in the rule, in place of its own.
	YAML string `json:"yaml"`
}
