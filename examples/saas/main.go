// This example runs a paid API on Gin. Each tenant has a plan and a month of its own
// in SQLite, is billed for what it really uses, and is warned as its quota runs out.
// Staff can raise a quota or keep a network out, on every replica.
package main

import (
	"cmp"
	"crypto/rand"
	"database/sql"
	"errors"
	"flag"
	"fmt"
	"log"
	"net/http"
	"strconv"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/admin"
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/examples/internal/demo"
	"github.com/sluice/sluice/ginlimit"
)

func main() {
	path := flag.String("db", "saas.db", "the SQLite `file` of tenants and their usage")
	given := flag.String("password", "", "the staff's `password`; the default is a random one, which is printed")
	var pg postgres
	flag.StringVar(&pg.url, "postgres", "", "share counters through the PostgreSQL at this `URL`, such as postgres://localhost/app")
	gin.SetMode(gin.ReleaseMode)
	var s *service
	demo.Main(
		func(counters store.Store) (_ http.Handler, err error) {
			if counters, err = pg.open(counters); err != nil {
				return nil, err
			}
			password := cmp.Or(*given, rand.Text())
			if *given == "" {
				fmt.Println("The password for admin is", password)
			}
			if s, err = open(*path); err != nil {
				return nil, err
			}
			return s.handler(counters, password)
		},
		"curl -i $URL/issues                                     # 60 an hour for each IP",
		"curl -i -H 'X-Org: acme' $URL/issues                    # 5,000 an hour; 10,000 units a month, from the 17th",
		`curl -i -H 'If-None-Match: "v1"' $URL/issues            # a 304 is free`,
		"curl -H 'X-Org: acme' -X POST $URL/exports?rows=4000    # a unit for each row; twice makes 80%",
		"curl -H 'X-Org: acme' $URL/rate_limit                   # what is left",
		"curl -H 'X-Org: acme' $URL/usage                        # what is billed, and the warnings",
		"curl -u admin -X PUT '$URL/support/boosts/acme?units=20000&for=24h'",
		"curl -u admin -X PUT '$URL/support/denials?client=127.0.0.0/8&for=30s'",
		"curl -u admin $URL/support/overrides",
		"$URL/admin/                                             # in a browser, as admin",
	)
	if err := errors.Join(s.close(), pg.close()); err != nil {
		log.Fatal(err)
	}
}

// A service is one replica.
type service struct {
	db      *sql.DB
	tenants *directory
	ledger  *ledger
}

func open(path string) (*service, error) {
	db, err := openDatabase(path)
	if err != nil {
		return nil, err
	}
	tenants := newDirectory(db)
	return &service{db, tenants, newLedger(db, tenants)}, nil
}

// close saves the last of the usage. The server must have shut down.
func (s *service) close() error { return errors.Join(s.ledger.flush(), s.db.Close()) }

// orgOf returns the tenant that is calling, or that an operator asks about, or "".
func orgOf(r *core.Request) string {
	org, _ := r.Value("org").(string)
	return cmp.Or(r.Parts["org"], org)
}

func (s *service) rules() []core.Rule {
	org := core.ShownAs("org", core.KeyFunc(orgOf)) // or the IP, for an anonymous client
	free := []string{"GET /rate_limit", "GET /usage"}
	monthly := core.Rule{
		Name:     "monthly",
		Key:      org,
		When:     func(r *core.Request) bool { return orgOf(r) != "" },
		Limit:    core.Calendar(0, core.Month, time.UTC), // every tenant has its own
		LimitFor: func(r *core.Request) core.Limit { return s.tenants.find(orgOf(r)).monthly },
		Except:   free,
		Cost:     unitsOf,
		Settle:   true,
		Refund:   func(status int) bool { return notModified(status) || status >= 400 },
		WarnAt:   []float64{0.8, 1},
		Header:   "X-Units",
	}
	hourly := core.Rule{
		Name:  "hourly",
		Key:   org,
		Limit: core.FixedWindow(60, time.Hour),
		Plans: map[string]core.Limit{
			"pro":        core.FixedWindow(5_000, time.Hour),
			"enterprise": core.FixedWindow(15_000, time.Hour),
		},
		Except: free,
		Refund: notModified,
	}
	points := core.Rule{
		Name:   "points",
		Key:    core.Join(org, core.ByRoute()),
		Limit:  core.SlidingWindow(900, time.Minute),
		Cost:   pointsOf,
		Except: free,
		Refund: notModified,
		Header: "X-Points",
	}
	creation := []string{"POST /issues"}
	return []core.Rule{
		monthly,
		hourly,
		points,
		{Name: "create-minute", Routes: creation, Key: org, Limit: core.SlidingWindow(80, time.Minute)},
		{Name: "create-hour", Routes: creation, Key: org, Limit: core.SlidingWindow(500, time.Hour)},
	}
}

func notModified(status int) bool { return status == http.StatusNotModified }

func pointsOf(r *core.Request) int64 {
	switch r.HTTP.Method {
	case http.MethodGet, http.MethodHead, http.MethodOptions:
		return 1
	}
	return 5
}

// unitsOf returns a request's price. An export only reserves it, as its size is not known yet.
func unitsOf(r *core.Request) int64 {
	if r.Route() == "/exports" {
		return 100
	}
	return pointsOf(r)
}

func (s *service) handler(counters store.Store, password string) (http.Handler, error) {
	limiter, err := core.New(core.Config{
		Store:    counters,
		Plan:     func(r *core.Request) string { return s.tenants.find(orgOf(r)).plan },
		OnCharge: s.ledger.charge,
		OnWarn:   s.ledger.warn,
	})
	if err != nil {
		return nil, err
	}
	page, err := admin.New(limiter, admin.Config{Authorize: admin.BasicAuth("admin", password)})
	if err != nil {
		return nil, err
	}
	router := gin.New()
	router.Use(gin.Recovery())

	// The staff's routes are outside the gate, so that no override can lock them out.
	router.Any("/admin/*path", gin.WrapH(page))
	support{limiter, s.tenants}.mount(router.Group("/support", gin.BasicAuth(gin.Accounts{"admin": password})))

	router.Use(s.authenticate, ginlimit.New(limiter, s.rules()...))
	router.GET("/rate_limit", showQuotas(limiter))
	router.GET("/usage", tenantsOnly, s.showUsage)
	router.POST("/exports", tenantsOnly, export)
	router.GET("/issues", listIssues)
	router.POST("/issues", func(c *gin.Context) { c.JSON(http.StatusCreated, gin.H{"state": "open"}) })
	router.GET("/issues/:id", func(c *gin.Context) { c.JSON(http.StatusOK, gin.H{"id": c.Param("id")}) })
	router.DELETE("/issues/:id", func(c *gin.Context) { c.Status(http.StatusNoContent) })
	return router, nil
}

// authenticate stands in for real authentication, and believes a header. An
// unknown name stays anonymous, or each made-up one would get a quota.
func (s *service) authenticate(c *gin.Context) {
	if org := c.GetHeader("X-Org"); s.tenants.find(org) != (tenant{}) {
		c.Set("org", org)
	}
}

func tenantsOnly(c *gin.Context) {
	if c.GetString("org") == "" {
		c.AbortWithStatusJSON(http.StatusForbidden, gin.H{"error": "name your organisation in X-Org"})
	}
}

// export stands in for work whose size is known only afterwards.
func export(c *gin.Context) {
	rows, err := strconv.ParseInt(c.Query("rows"), 10, 64)
	if err != nil || rows < 0 || rows > 5_000 {
		c.JSON(http.StatusBadRequest, gin.H{"error": "rows must be from 0 to 5000"})
		return
	}
	if err := core.Settle(c, "monthly", rows); err != nil {
		_ = c.AbortWithError(http.StatusInternalServerError, err)
		return
	}
	c.JSON(http.StatusOK, gin.H{"rows": rows})
}

func (s *service) showUsage(c *gin.Context) {
	statement, err := s.ledger.statement(c.Request.Context(), c.GetString("org"))
	if err != nil {
		_ = c.AbortWithError(http.StatusServiceUnavailable, err)
		return
	}
	c.Data(http.StatusOK, "application/json", statement)
}

func listIssues(c *gin.Context) {
	const version = `"v1"`
	c.Header("ETag", version)
	if c.GetHeader("If-None-Match") == version {
		c.Status(http.StatusNotModified)
		return
	}
	c.JSON(http.StatusOK, []gin.H{{"id": "1"}})
}

type quota struct {
	Limit     int64 `json:"limit"`
	Remaining int64 `json:"remaining"`
	Reset     int64 `json:"reset"`
}

// showQuotas lists the quotas that span routes. A route's points are in its own
// X-Points headers.
func showQuotas(limiter *core.Limiter) gin.HandlerFunc {
	return func(c *gin.Context) {
		quotas := map[string]quota{}
		for _, rule := range []string{"monthly", "hourly", "create-minute", "create-hour"} {
			if rule == "monthly" && c.GetString("org") == "" {
				continue
			}
			usage, err := limiter.Peek(c.Request.Context(), rule, ginlimit.Request(c))
			if err != nil {
				_ = c.AbortWithError(http.StatusServiceUnavailable, err)
				return
			}
			reset := usage.Reset.Add(time.Second - 1).Unix() // rounded up, as in the headers
			quotas[rule] = quota{usage.Capacity, usage.Remaining, reset}
		}
		c.JSON(http.StatusOK, quotas)
	}
}
