package main

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/sluice/sluice/examples/internal/demotest"
	"github.com/sluice/sluice/internal/stores"
)

func TestACrawlerGainsLittleFromANetwork(t *testing.T) {
	stores.Each(t, func(t *testing.T, open stores.Opener) {
		site := demotest.Start(t, app, open)
		for _, c := range []struct {
			path, address           string
			addresses, each, served int
		}{
			{"/pages/1", "192.0.2.%d", 1, 70, 60},
			{"/pages/1", "198.51.100.%d", 200, 2, 300},
			{"/pages/1", "2001:db8:1:%x::1", 200, 2, 300},
			{"/robots.txt", "198.51.100.%d", 2, 1, 2},
			{"/pages/1", "198.51.101.%d", 2, 1, 2},
		} {
			served := 0
			for i := range c.addresses * c.each {
				w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, c.path, nil)
				r.RemoteAddr = net.JoinHostPort(fmt.Sprintf(c.address, 1+i%c.addresses), "1234")
				site.ServeHTTP(w, r)
				if w.Code == http.StatusOK {
					served++
				}
			}
			if served != c.served {
				t.Errorf("%+v: %d were served", c, served)
			}
		}
	})
}
