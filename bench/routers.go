package main

import (
	"io"
	"net/http"
	"slices"

	"github.com/gin-gonic/gin"
	"github.com/go-chi/chi/v5"
	"github.com/labstack/echo/v4"
)

// Every router answers this one route with this text and its Content-Type.
const path, answer = "/hello", "hello"

// A router mounts an entry's middleware on all its routes.
type router struct {
	name  string
	mount func(*entry) http.Handler
}

var routers = []router{{"Gin", mountGin}, {"Echo", mountEcho}, {"Chi", mountChi}}

// on returns those of field that r can mount.
func (r router) on(field []*contestant) []*contestant {
	return slices.DeleteFunc(slices.Clone(field), func(c *contestant) bool { return c == echoOwn && r.name != "Echo" })
}

func init() { gin.SetMode(gin.ReleaseMode) }

func mountGin(e *entry) http.Handler {
	r := gin.New()
	r.ForwardedByClientIP = false // so that ulule counts the TCP peer too
	switch {
	case e.gin != nil:
		for ; e != nil; e = e.inner {
			r.Use(e.gin())
		}
	case e.std != nil:
		// Gin has no wrapper for net/http middleware. This one allocates nothing.
		check := e.std(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
		r.Use(func(c *gin.Context) {
			if check.ServeHTTP(c.Writer, c.Request); c.Writer.Written() {
				c.Abort()
			}
		})
	}
	r.GET(path, func(c *gin.Context) { c.String(http.StatusOK, answer) })
	return r
}

func mountEcho(e *entry) http.Handler {
	r := echo.New()
	switch {
	case e.echo != nil:
		for ; e != nil; e = e.inner {
			r.Use(e.echo())
		}
	case e.std != nil:
		r.Use(echo.WrapMiddleware(e.std))
	}
	r.GET(path, func(c echo.Context) error { return c.String(http.StatusOK, answer) })
	return r
}

func mountChi(e *entry) http.Handler {
	r := chi.NewRouter()
	for ; e != nil && e.std != nil; e = e.inner {
		r.Use(e.std)
	}
	r.Get(path, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		_, _ = io.WriteString(w, answer)
	})
	return r
}
