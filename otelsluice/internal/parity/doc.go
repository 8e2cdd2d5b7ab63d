// Package parity tests that OpenTelemetry and Prometheus get the same figures. It
// is apart so that users of otelsluice need not fetch Prometheus or a Redis client.
package parity
