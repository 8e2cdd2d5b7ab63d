package main

import (
	"errors"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/sluice/sluice/cmd/sluice/internal/accesslog"
	"github.com/sluice/sluice/cmd/sluice/internal/replay"
)

// replayFlags is the command line as it is typed.
type replayFlags struct {
	replayOptions
	fields       []string
	zone, memory string
}

// replayOptions is the command line once it is checked.
type replayOptions struct {
	json   bool
	html   string
	logs   accesslog.Config
	replay replay.Config
}

// What --field can name, besides the basic fields: values, and kinds of key part.
var (
	extraFields = []string{"plan", "route", "bearer", "body"}
	partKinds   = []string{"header", "cookie", "param", "form", "json"}
)

func (f *replayFlags) define(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.BoolVar(&f.json, "json", false, "print the report as JSON")
	flags.StringVar(&f.html, "html", "", "also write the report, with plots, to `FILE`")
	flags.IntVar(&f.replay.Top, "top", 10, "show `N` clients in each list")
	flags.StringArrayVar(&f.fields, "field", nil, "name a field, as `WHAT=NAME`, where WHAT is one of\n"+
		strings.Join(accesslog.BasicFields, ", ")+",\nplan, route, or a key part such as header:X-Api-Key")
	flags.StringArrayVar(&f.replay.Routes, "route", nil, "add a route's `PATTERN`, for rules by route or parameter")
	flags.StringVar(&f.zone, "zone", "", "use `ZONE` for the report, and for times that state none")
	flags.DurationVar(&f.replay.Disorder, "reorder", 5*time.Minute, "sort lines that are up to `DURATION` late")
	flags.StringVar(&f.memory, "memory", "1GiB", "use at most about `SIZE` of memory")
}

func (f *replayFlags) options() (*replayOptions, error) {
	var errs []error
	report := func(wrong bool, format string, args ...any) {
		if wrong {
			errs = append(errs, fmt.Errorf(format, args...))
		}
	}
	report(f.replay.Top < 0, "--top is %d; give 0 or more", f.replay.Top)
	report(f.replay.Disorder < 0, "--reorder is %v; give 0s or more", f.replay.Disorder)

	size, err := humanize.ParseBytes(f.memory)
	report(err != nil || size < 64<<10 || size > math.MaxInt64, "--memory is %q; give a size of 64KiB or more, such as 4GiB", f.memory)
	f.replay.Memory = int64(size)

	if f.zone != "" {
		zone, err := time.LoadLocation(f.zone)
		report(err != nil, "--zone is %q; give a name such as UTC, Local or Europe/Berlin", f.zone)
		f.logs.Zone, f.replay.Zone = zone, zone
	}
	for _, route := range f.replay.Routes {
		err := replay.CheckRoute(route)
		report(err != nil, "--route %w", err)
	}
	f.logs.Fields = map[string]string{}
	for _, field := range f.fields {
		what, name, _ := strings.Cut(field, "=")
		what, known := fieldName(what)
		report(!known || name == "", "--field is %q; write WHAT=NAME, where WHAT is %s, or one of %s with a colon and a name",
			field, strings.Join(slices.Concat(accesslog.BasicFields, extraFields), ", "), strings.Join(partKinds, ", "))
		f.logs.Fields[what] = name
	}
	return &f.replayOptions, errors.Join(errs...)
}

// fieldName returns the one spelling of what --field names.
func fieldName(what string) (_ string, known bool) {
	kind, name, isPart := strings.Cut(what, ":")
	if kind = strings.ToLower(kind); !isPart {
		return kind, slices.Contains(accesslog.BasicFields, kind) || slices.Contains(extraFields, kind)
	}
	if kind == "header" {
		name = http.CanonicalHeaderKey(name)
	}
	return kind + ":" + name, name != "" && slices.Contains(partKinds, kind)
}
