package echo5limit

import (
	"cmp"
	"net/http"

	"github.com/labstack/echo/v5"

	"github.com/sluice/sluice/internal/wrap"

	"github.com/sluice/sluice/core"
)

// response returns Echo's record of the answer. Timeouts, pacing and slots wrap the
// writer beneath it, so that its hooks stay on the handler's goroutine. If earlier
// middleware hides it behind a writer with no Unwrap, c gets a new one.
func response(c *echo.Context) *echo.Response {
	res, err := echo.UnwrapResponse(c.Response())
	if err != nil {
		res = echo.NewResponse(c.Response(), c.Logger())
		c.SetResponse(res)
	}
	return res
}

// statusOf runs next, and returns the status that it has written.
func statusOf(c *echo.Context, res *echo.Response, next echo.HandlerFunc) (status int, err error) {
	top := c.Response()
	if top == res {
		err = next(c)
		return cmp.Or(res.Status, http.StatusOK), err
	}
	// A writer above res may keep the status from it until the limiter has
	// returned, as those of Gzip and AutoHandleHEAD do.
	var written wrap.Status
	w := wrap.Around(top, &written)
	c.SetResponse(w)
	defer func() {
		if c.Response() == w { // later middleware may leave its own for the error handler
			c.SetResponse(top)
		}
	}()
	err = next(c)
	return cmp.Or(written.Code, res.Status, http.StatusOK), err
}

func refuse(c *echo.Context, res *echo.Response, refused *core.RefusedError) error {
	switch {
	case refused.Answered():
		res.Status, res.Committed = refused.Status, true
		res.ResponseWriter = answered{res.ResponseWriter}
	case refused.Plain():
		c.Response().Header()[echo.HeaderContentType] = []string{core.ProblemJSON}
		return refusal{refused}
	default:
		refused.ServeHTTP(c.Response(), c.Request())
	}
	return nil
}

// A refusal has what Echo's default error handler looks for, to send an error as it
// is: a status, and the MarshalJSON of the error that it embeds.
type refusal struct{ *core.RefusedError }

func (r refusal) StatusCode() int { return r.Status }

func (r refusal) Unwrap() error { return echo.NewHTTPError(r.Status, r.Message).Wrap(r.RefusedError) }

// An answered writer drops what earlier middleware still holds of the body of a
// handler that has timed out.
type answered struct{ http.ResponseWriter }

func (answered) Write([]byte) (int, error) { return 0, http.ErrHandlerTimeout }

func (w answered) Unwrap() http.ResponseWriter { return w.ResponseWriter }
