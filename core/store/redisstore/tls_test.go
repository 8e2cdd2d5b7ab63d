package redisstore_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/store/redisstore"
	"github.com/sluice/sluice/internal/redistest"
)

// behindTLS puts a proxy before the server, and returns it with a client's options.
func behindTLS(t *testing.T, server *redistest.Server) (*redistest.Proxy, *redis.Options) {
	t.Helper()
	certified := httptest.NewTLSServer(nil)
	defer certified.Close()
	proxy := redistest.Link{TLS: &tls.Config{Certificates: certified.TLS.Certificates}}.Start(t, server.Addr)
	return proxy, &redis.Options{Addr: proxy.Addr, TLSConfig: certified.Client().Transport.(*http.Transport).TLSClientConfig}
}

// closeIdle closes the connections once the store has stopped using them.
func closeIdle(proxy *redistest.Proxy) {
	time.Sleep(200 * time.Millisecond)
	proxy.CloseIdle(100 * time.Millisecond)
	time.Sleep(20 * time.Millisecond) // for the news to arrive
}

func TestServerClosesIdleTLSConnections(t *testing.T) {
	t.Parallel()
	for name, server := range map[string]func(testing.TB) *redistest.Server{
		"one server": func(t testing.TB) *redistest.Server { return redistest.Start(t) },
		"sharded":    redistest.StartOneNodeCluster,
	} {
		t.Run(name, func(t *testing.T) {
			proxy, options := behindTLS(t, server(t))
			r := newReplica(t, dial(t, options), redisstore.Config{}, tenAnHour(core.FailClosed))
			for range 4 {
				together(50, func(i int) { want(t, "reason", r.enter(fmt.Sprint(i)).Reason, "") })
				closeIdle(proxy)
			}
			r.wantLog(0, 0)
		})
	}
}

func TestEveryNodeMayCloseItsTLSConnections(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t)
	proxies, behind := map[string]*redistest.Proxy{}, map[string]*redis.Options{}
	for _, server := range cluster {
		proxies[server.Addr], behind[server.Addr] = behindTLS(t, server)
	}
	client := closing(t, redis.NewClusterClient(&redis.ClusterOptions{
		Addrs: []string{cluster[0].Addr}, PoolSize: 20, TLSConfig: behind[cluster[0].Addr].TLSConfig,
		Dialer: func(ctx context.Context, network, addr string) (net.Conn, error) {
			return redis.NewDialer(behind[addr])(ctx, network, behind[addr].Addr)
		},
	}))
	users := usersOn(t, client, cluster)
	r := newReplica(t, client, redisstore.Config{}, tenAnHour(core.FailClosed))
	for i, server := range cluster {
		want(t, "admitted", r.admitted(users[i], 1), 1)
		closeIdle(proxies[server.Addr])
		want(t, "admitted after the pause", r.admitted(users[i], 1), 1)
	}
	r.wantLog(0, 0)
}
