// Package browsertest tests the admin page and the chat example in headless Chromium.
// It is a module of its own, which keeps the driver from the library's users.
//
// SLUICE_CHROMIUM names the browser; the default is Chromium or Chrome on PATH. Without
// one the tests are skipped, or fail if SLUICE_REQUIRE_CHROMIUM is set.
package browsertest
