package admin

import (
	"encoding/json"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/core"
)

func TestClientThatHasLeftTheListIsLoggedByName(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rule := perUser
		rule.Ban = time.Hour
		r := start(t, core.Config{}, rule)
		r.send(ada, 5)
		picked, _ := json.Marshal(r.get().Refused[0].Query)
		time.Sleep(10 * time.Minute)
		equal(t, "most refused", r.listed(), "[]")
		r.post("unban", string(picked))
		contains(t, r.log.String(), `action=unban rule=api client="user=ada"`)
	})
}

func TestNamesAreBounded(t *testing.T) {
	var n names
	inUse := core.KeyDigest{15: 1}
	n.remember(inUse, "user=ada")
	for i := range 5 * namesPerGeneration {
		n.remember(core.KeyDigest{byte(i), byte(i >> 8)}, fmt.Sprint("user=", i))
		equal(t, "a name in use", n.of(inUse, "#00"), "user=ada")
	}
	equal(t, "an old name", n.of(core.KeyDigest{1}, "#01"), "#01")
	equal(t, "within the bound", len(n.current)+len(n.older) <= 2*namesPerGeneration, true)
}

func TestReplicasOnOneHostHaveTheirOwnNames(t *testing.T) {
	a, b := start(t, core.Config{}).get().Replica, start(t, core.Config{}).get().Replica
	equal(t, a+" and "+b+" are alike", a == b, false)
}

func TestShownPartIsNamedAndListed(t *testing.T) {
	r := start(t, core.Config{}, core.Rule{Name: "api", Limit: perUser.Limit, Key: core.ShownAs("org", core.ByConnection())})
	acme := &core.Request{Connection: "acme"}
	r.send(acme, 4)
	equal(t, "most refused", r.listed(), `["api org=acme limit 1"]`)
	r.change("limit", `{"rule": "api", "key": {"org": "acme"}, "limit": "5/1h"}`)
	equal(t, "allowed", r.send(acme, 9), 2)
	equal(t, "listed", r.overrides("").Overrides[0].Client, "org=acme")
}
