package browsertest

import (
	"testing"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/redistest"
)

func TestOneReplicaAloneAndNoSecret(t *testing.T) {
	needBrowser(t)
	server := redistest.Start(t)
	load := core.Rule{Name: "load", Limit: core.Adaptive().Max(4)}
	here, there := start(t, on(t, server), perUser, load), start(t, on(t, server), perUser, load)
	here.send("api", user("ada"), 4)
	there.send("api", user("eve"), 5)

	p := here.open()
	p.sees("#refused li", "#")
	p.sees("#nameless", "give every replica's store the same Secret")
	p.sees("#replicas ul", "idle")
	p.sees("#shedding figcaption", "limit now 8, on 2 of 2 replicas")
	p.click("#refused li button")
	p.click("#reset")
	p.sees("#outcome", "Reset #")
	equal(t, "allowed after a reset", here.send("api", user("eve"), 3), 3)

	p.choose("#shown", p.text("#replica"))
	p.sees("#health .scope", p.text("#replica")+" only")
	p.sees("#shedding figcaption", "limit now 4")
	p.sees("#refused li", "user=ada")
	equal(t, "rows of one replica", len(p.MustElements("#refused li")), 1)
}
