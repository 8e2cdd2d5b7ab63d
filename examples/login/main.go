// This example guards an Echo service's login, SMS codes and orders, and gives
// refusals the application's own JSON envelope.
package main

import (
	"crypto/rand"
	"errors"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/labstack/echo/v4"
	"github.com/labstack/echo/v4/middleware"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/echolimit"
	"github.com/sluice/sluice/examples/internal/demo"
)

func main() {
	demo.Main(app,
		`curl --json '{"email":"ada@example.com","password":"wrong"}' $URL/login    # 10 bring a ban; "sesame" is right`,
		`curl --json '{"phone":"+12025550100"}' $URL/sms                            # once in 60 s`,
		`curl --json '{"item":"tea"}' -H 'X-User: ada' $URL/orders                  # runs once`,
	)
}

func app(counters store.Store) (http.Handler, error) {
	limiter, err := core.New(core.Config{
		Store: counters,
		// This stands in for real authentication, and believes a header.
		User: func(r *core.Request) string { return r.HTTP.Header.Get("X-User") },
	})
	if err != nil {
		return nil, err
	}
	e := echo.New()
	e.HTTPErrorHandler = writeError
	e.Use(middleware.RequestID())

	email := core.IgnoreCase(core.ByJSON("email"))
	e.POST("/login", signIn, echolimit.New(limiter,
		core.Rule{
			Name:    "login-account",
			When:    unknownDevice,
			Key:     core.Join(core.ByIP(), email),
			Limit:   core.SlidingWindow(10, time.Hour),
			Refund:  core.Succeeded,
			ResetOn: core.Succeeded,
			Ban:     time.Hour,
		},
		core.Rule{
			Name:   "login-ip",
			When:   unknownDevice,
			Limit:  core.SlidingWindow(100, 24*time.Hour),
			Refund: core.Succeeded,
			Ban:    24 * time.Hour,
		},
		core.Rule{
			Name:   "login-anywhere",
			When:   unknownDevice,
			Key:    email,
			Limit:  core.SlidingWindow(100, 24*time.Hour),
			Refund: core.Succeeded,
		},
		core.Rule{
			Name:    "login-device",
			When:    knownDevice,
			Key:     core.Join(core.ByCookie(deviceCookie), email),
			Limit:   core.SlidingWindow(10, 24*time.Hour),
			Refund:  core.Succeeded,
			ResetOn: core.Succeeded,
		},
	))
	e.POST("/sms", sendCode, echolimit.New(limiter, core.Rule{
		Name:    "sms",
		Key:     core.ByJSON("phone"),
		Limit:   core.Cooldown(time.Minute),
		Message: "A code has just been sent to this number.",
	}))
	e.POST("/orders", placeOrder, echolimit.New(limiter, core.Rule{
		Name:    "order",
		Key:     core.Join(core.ByUser(), core.ByBody()),
		Limit:   core.Cooldown(10 * time.Minute),
		Refund:  func(status int) bool { return status == http.StatusBadRequest },
		Status:  http.StatusConflict,
		Message: "This order has been received already.",
	}))
	return e, nil
}

// An envelope is the form of all the application's errors.
type envelope struct {
	Code    string `json:"code"`
	Message string `json:"message"`
	TraceID string `json:"trace_id"`
}

func writeError(err error, c echo.Context) {
	if c.Response().Committed {
		return
	}
	header := c.Response().Header()
	status, body := http.StatusInternalServerError, envelope{Code: "error", TraceID: header.Get(echo.HeaderXRequestID)}
	if refused, ok := errors.AsType[*core.RefusedError](err); ok {
		status, body.Code, body.Message = refused.Status, string(refused.Reason), refused.Message
	} else if failed, ok := errors.AsType[*echo.HTTPError](err); ok {
		status = failed.Code
		body.Message, _ = failed.Message.(string)
	}
	header.Set(echo.HeaderContentType, echo.MIMEApplicationJSON) // a refusal comes with application/problem+json
	if err := c.JSON(status, body); err != nil {
		c.Logger().Error(err)
	}
}

// signIn stands in for a real check, and knows one account.
func signIn(c echo.Context) error {
	var form struct{ Email, Password string }
	if err := c.Bind(&form); err != nil {
		return err
	}
	if !strings.EqualFold(form.Email, "ada@example.com") || form.Password != "sesame" {
		return echo.NewHTTPError(http.StatusUnauthorized, "The email or the password is wrong.")
	}
	rememberDevice(c, form.Email)
	return c.JSON(http.StatusOK, echo.Map{"user": "ada"})
}

// phoneNumber allows one spelling of a number, as each has its own cooldown.
var phoneNumber = regexp.MustCompile(`^\+[1-9][0-9]{6,14}$`)

func sendCode(c echo.Context) error {
	var form struct{ Phone string }
	if err := c.Bind(&form); err != nil {
		return err
	}
	if !phoneNumber.MatchString(form.Phone) {
		return echo.NewHTTPError(http.StatusBadRequest, "Write the phone number as + and digits.")
	}
	return c.JSON(http.StatusAccepted, echo.Map{"sent_to": form.Phone})
}

func placeOrder(c echo.Context) error {
	var order struct{ Item string }
	if err := c.Bind(&order); err != nil {
		return err
	}
	if order.Item == "" {
		return echo.NewHTTPError(http.StatusBadRequest, "The order has no item.")
	}
	return c.JSON(http.StatusCreated, echo.Map{"id": rand.Text(), "item": order.Item})
}
