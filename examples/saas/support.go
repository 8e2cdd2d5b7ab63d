package main

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/sluice/sluice/core"
)

// support is the staff's own API for overrides. The admin page can make the same changes.
type support struct {
	limiter *core.Limiter
	tenants *directory
}

func (s support) mount(staff gin.IRoutes) {
	staff.PUT("/boosts/:org", s.boost)
	staff.DELETE("/boosts/:org", func(c *gin.Context) {
		answer(c, s.limiter.ClearLimit(operator(c), "monthly", orgRequest(c.Param("org"))))
	})
	staff.PUT("/denials", s.deny)
	staff.DELETE("/denials", func(c *gin.Context) { answer(c, s.limiter.Undeny(operator(c), c.Query("client"))) })
	staff.GET("/overrides", s.list)
}

// operator returns a context that puts the caller's name on a change.
func operator(c *gin.Context) context.Context {
	return core.WithOperator(c.Request.Context(), c.GetString(gin.AuthUserKey), c.Request.Host)
}

func orgRequest(org string) *core.Request { return &core.Request{Parts: map[string]string{"org": org}} }

// boost gives a tenant another number of units for a while.
func (s support) boost(c *gin.Context) {
	var q struct {
		Units int64         `form:"units" binding:"required"`
		For   time.Duration `form:"for" binding:"required"`
	}
	if err := c.ShouldBindQuery(&q); err != nil {
		c.JSON(http.StatusBadRequest, gin.H{"error": "give the units and for how long, as in ?units=20000&for=24h"})
		return
	}
	org := c.Param("org")
	own := s.tenants.find(org).monthly
	if own.Period() != core.Month {
		c.JSON(http.StatusNotFound, gin.H{"error": "no tenant of that name has a monthly quota"})
		return
	}
	// The same zone and start day make it the same month, which keeps the count.
	limit := core.Calendar(q.Units, core.Month, own.Zone()).StartDay(cmp.Or(own.StartsOn(), 1))
	answer(c, s.limiter.SetLimit(operator(c), "monthly", orgRequest(org), limit, q.For))
}

// deny keeps an address or a network out for a while.
func (s support) deny(c *gin.Context) {
	d, err := time.ParseDuration(c.Query("for"))
	if err != nil {
		c.JSON(http.StatusBadRequest, gin.H{"error": "give the client and for how long, as in ?client=198.51.100.0/24&for=1h"})
		return
	}
	answer(c, s.limiter.Deny(operator(c), c.Query("client"), d))
}

type override struct {
	Action core.Action `json:"action"`
	Client string      `json:"client"`
	Limit  core.Limit  `json:"limit,omitzero"`
	Until  time.Time   `json:"until,omitzero"`
	By     string      `json:"by"`
}

func (s support) list(c *gin.Context) {
	all, err := s.limiter.Overrides(c.Request.Context())
	if err != nil {
		answer(c, err)
		return
	}
	list := []override{}
	for _, o := range all {
		list = append(list, override{o.Action, o.Client, o.Limit, o.Until, o.Operator})
	}
	c.JSON(http.StatusOK, list)
}

func answer(c *gin.Context, err error) {
	switch {
	case err == nil:
		c.Status(http.StatusNoContent)
	case errors.Is(err, core.ErrInvalidOverride):
		c.JSON(http.StatusBadRequest, gin.H{"error": err.Error()})
	default:
		c.JSON(http.StatusServiceUnavailable, gin.H{"error": err.Error()})
	}
}
