package core_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/sluice/sluice/core"
)

func TestRuleMistakes(t *testing.T) {
	ok := core.SlidingWindow(1, time.Minute)
	for want, rule := range map[string]core.Rule{
		"Limit: it is not set":                    {},
		"Limit: the count is -1":                  {Limit: core.SlidingWindow(-1, time.Minute)},
		"Limit: the count is 1000000000000001":    {Limit: core.Concurrency(1e15 + 1)},
		"Limit: the window is 0s":                 {Limit: core.FixedWindow(1, 0)},
		"Limit: the window is 60ns":               {Limit: core.Cooldown(60)},
		"Limit: Burst needs strategy token-bucke": {Limit: ok.Burst(2)},
		"Limit: Queue needs":                      {Limit: ok.Queue(2)},
		"Limit: Upload needs":                     {Limit: ok.Upload()},
		"Limit: DropOldest needs a queue":         {Limit: core.Concurrency(1).DropOldest()},
		"Limit: the burst is 0":                   {Limit: core.TokenBucket(1, time.Second).Burst(0)},
		"Limit: the warm-up is 0s":                {Limit: core.TokenBucket(1, time.Second).WarmUp(0)},
		"Limit: the queue is -1":                  {Limit: core.LeakyBucket(1, time.Second).Queue(-1)},
		"Limit: the zone is nil":                  {Limit: core.Calendar(1, core.Day, nil)},
		"Limit: the period is unknown":            {Limit: core.Calendar(1, 0, time.UTC)},
		"Limit: strategy concurrency cannot have": {Limit: core.Concurrency(1), Refund: core.Succeeded},
		`Plans["pro"]: it is not set`:             {Limit: ok, Plans: map[string]core.Limit{"pro": {}}},
		"Key: Join and FirstOf need":              {Limit: ok, Key: core.IgnoreCase(core.Join())},
		"Key: the header key needs a name":        {Limit: ok, Key: core.ByHeader("")},
		"Key: the key's function is nil":          {Limit: ok, Key: core.KeyFunc(nil)},
		`Routes: "login": write a path`:           {Limit: ok, Routes: []string{"login"}},
		`Except: "/*/a": a wildcard`:              {Limit: ok, Except: []string{"/*/a"}},
		"Events: a name is empty":                 {Limit: ok, Events: []string{""}},
		"Wait: it is -1s":                         {Limit: ok, Wait: -time.Second},
		"Timeout: it is 3ns":                      {Limit: ok, Timeout: 3},
		"BanMax: it is 1m0s":                      {Limit: ok, Ban: time.Hour, BanMax: time.Minute},
		"OnStoreError: it is unknown":             {Limit: ok, OnStoreError: 9},
		"Status: it is 200":                       {Limit: ok, Status: 200},
		`Header: "a b" cannot`:                    {Limit: ok, Header: "a b"},
	} {
		rule.Name = "login"
		_, err := newDoor(t, core.Config{}).Limiter().Gate(rule)
		if _, typed := errors.AsType[*core.RuleError](err); !typed || !strings.HasPrefix(err.Error(), `sluice: rule "login": `+want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}

	_, err := newDoor(t, core.Config{}).Limiter().Gate(core.Rule{Name: "a\nb", Limit: ok}, core.Rule{Limit: ok})
	if err == nil || !strings.Contains(err.Error(), `rule "a\nb": Name`) || !strings.Contains(err.Error(), "rule 2: Name: it is empty") {
		t.Errorf("both mistakes should show: %v", err)
	}
}

func TestRuleErrorSaysWhere(t *testing.T) {
	rule := core.Rule{Name: "r", Limit: core.Cooldown(day), Ban: day, Plans: map[string]core.Limit{"": core.Concurrency(1)}}
	_, err := newDoor(t, core.Config{}).Limiter().Gate(hourly, rule)
	e, ok := errors.AsType[*core.RuleError](err)
	if !ok || e.Index != 1 || !e.InPlans || e.Plan != "" || e.Conflict != "Ban" {
		t.Errorf("got %#v", e)
	}
}

func TestRulesOfOneNameMustAgree(t *testing.T) {
	rule := core.Rule{Name: "r", Limit: core.SlidingWindow(1, time.Minute)}
	d := newDoor(t, core.Config{}, rule)
	for _, other := range []core.Rule{
		{Name: "r", Limit: core.SlidingWindow(2, time.Minute)},
		{Name: "r", Limit: rule.Limit, Key: core.ByUser()},
		{Name: "r", Limit: rule.Limit, Shadow: true},
	} {
		_, err := d.Limiter().Gate(other)
		if err == nil || !strings.Contains(err.Error(), "1 per 1m (sliding-window) by ip") || d.Update(core.Policy{Rules: []core.Rule{rule, other}}) == nil {
			t.Errorf("%+v: %v", other, err)
		}
	}
	second, err := d.Limiter().Gate(rule, rule)
	d.must(err)
	door{second, t}.allows(client, 0)
	equal(t, "allowed by the first gate", d.enter(client).Allowed, false)
}

func TestConfigMistakes(t *testing.T) {
	for want, config := range map[string]core.Config{
		`TrustedProxies: "10.0.0.0/33" is not`:          {TrustedProxies: []string{"10.0.0.0/33"}},
		`ClientIPHeader: "a b" is not`:                  {TrustedProxies: []string{"private"}, ClientIPHeader: "a b"},
		`ClientIPHeader: "X-Real-IP" would never be re`: {ClientIPHeader: "X-Real-IP"},
		"IPv6Prefix: it is 129":                         {IPv6Prefix: 129},
		`Allow: "mallory" is not`:                       {Allow: []string{"mallory"}},
		`Deny: "user:" is not`:                          {Deny: []string{"user:"}},
		"MaxBody: it is -1":                             {MaxBody: -1},
		"MaxWaiters: it is -1":                          {MaxWaiters: -1},
		"Headers: it is unknown":                        {Headers: 9},
	} {
		if _, err := core.New(config); err == nil || !strings.HasPrefix(err.Error(), "sluice: Config."+want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestLimitersLeaveNoGoroutine(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	for range 1000 {
		newDoor(t, core.Config{}, core.Rule{Name: "r", Limit: core.Concurrency(1), Timeout: time.Hour}).allows(client, 0).Done(200)
	}
}
