package main

import (
	"cmp"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"net/http"
	"os"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/sluice/sluice/core"
)

const deviceCookie = "device"

// deviceSecret signs the cookies. Replicas must share it, and a new secret makes every device unknown.
var deviceSecret = []byte(cmp.Or(os.Getenv("DEVICE_SECRET"), rand.Text()))

// deviceToken returns the cookie's value for a device that has signed in to the account.
// Spell the email here just as the look-up of accounts does, so that two accounts never share a token.
func deviceToken(id, email string) string {
	mac := hmac.New(sha256.New, deviceSecret)
	mac.Write([]byte(id + "." + strings.ToLower(email)))
	return id + "." + hex.EncodeToString(mac.Sum(nil))
}

// rememberDevice marks the client as a device of the account's owner. Call it only after a success.
func rememberDevice(c echo.Context, email string) {
	c.SetCookie(&http.Cookie{
		Name: deviceCookie, Value: deviceToken(rand.Text(), email), Path: "/login", MaxAge: 365 * 24 * 60 * 60,
		HttpOnly: true, Secure: c.Scheme() == "https", SameSite: http.SameSiteStrictMode,
	})
}

// knownDevice reports whether the client has signed in before to the account that it names now.
func knownDevice(r *core.Request) bool {
	cookie, err := r.HTTP.Cookie(deviceCookie)
	if err != nil {
		return false
	}
	var form struct{ Email string }
	data, err := r.Body()
	if err != nil || json.Unmarshal(data, &form) != nil {
		return false
	}
	id, _, _ := strings.Cut(cookie.Value, ".")
	return hmac.Equal([]byte(cookie.Value), []byte(deviceToken(id, form.Email)))
}

func unknownDevice(r *core.Request) bool { return !knownDevice(r) }
