package core_test

import (
	"testing"
	"time"

	"github.com/sluice/sluice/core"
)

func TestStartDay(t *testing.T) {
	for _, c := range []struct {
		zone string
		day  int
		ends []string // from 1 January 2060, which is in a leap year
	}{
		{"UTC", 17, []string{"2060-01-17", "2060-02-17", "2060-03-17"}},
		{"America/New_York", 31, []string{"2060-01-31", "2060-02-29", "2060-03-31", "2060-04-30", "2060-05-31"}},
		{"Pacific/Kiritimati", 30, []string{"2060-01-30", "2060-02-29", "2060-03-30"}},
		{"Pacific/Pago_Pago", 1, []string{"2060-01-01", "2060-02-01"}},
	} {
		zone, err := time.LoadLocation(c.zone)
		if err != nil {
			t.Fatal(err)
		}
		limit := core.Calendar(2, core.Month, zone).StartDay(c.day)
		rule := core.Rule{Name: "api", Limit: core.Calendar(9, core.Month, time.UTC), LimitFor: func(r *core.Request) (l core.Limit) {
			if r.Plan == "own" {
				l = limit
			}
			return l
		}}
		for _, plan := range []string{"own", "overridden"} {
			t.Run(c.zone+"/"+plan, func(t *testing.T) {
				onEachStore(t, func(t *testing.T, d door) {
					r := &core.Request{IP: client.IP, Plan: plan}
					if plan == "overridden" {
						d.must(d.Limiter().SetLimit(t.Context(), "api", r, limit, 0))
					}
					for _, date := range c.ends {
						end, err := time.ParseInLocation(time.DateOnly, date, zone)
						d.must(err)
						equal(t, "reset", d.allows(r, 1).Reset.In(zone), end)
						time.Sleep(time.Until(end) - time.Second)
						d.allows(r, 0)
						d.refuses(r, core.ReasonLimit, time.Second)
						time.Sleep(time.Second)
					}
				}, rule)
			})
		}
	}
}

// Releases without StartDay must share the count of a month that starts on the 1st.
func TestOnlyTheFirstSharesAPlainMonthsCount(t *testing.T) {
	month := core.Calendar(5, core.Month, time.UTC)
	onEachStore(t, func(_ *testing.T, d door) {
		d.allows(client, 4)
		d.allows(&core.Request{IP: client.IP, Plan: "first"}, 3)
		d.allows(&core.Request{IP: client.IP, Plan: "second"}, 4)
	}, core.Rule{Name: "api", Limit: month, Plans: map[string]core.Limit{"first": month.StartDay(1), "second": month.StartDay(2)}})
}
